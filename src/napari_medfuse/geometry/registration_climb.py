"""Improving poses: by the gradient to the nearest peak, then by trials to the top of its ridge.

The world is centred on the smaller image and scaled to its radius, so that a unit of any parameter
moves the image about equally far.
"""

from collections.abc import Callable

import numpy as np

from napari_medfuse import progress
from napari_medfuse.geometry.registration_score import Scorer

_RELAXATION = 0.7
_ROUNDS = 24
_AVERAGED_ROUNDS = 10  # the last, which only wander around the top
_TRIALS = 40
_KEPT_SPREAD = 0.65  # with less, the trials close in before they reach the top
_PLANES = {2: ([0], [1]), 3: ([0, 0, 1], [1, 2, 2])}  # the two axes of each angle


def rigid(shifts: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Matrices from (p, ndim) shifts and rotation vectors, which are (p, 3), or (p, 1) in 2D."""
    count, ndim = shifts.shape
    rows, columns = _PLANES[ndim]
    cross = np.zeros((count, ndim + 1, ndim + 1))
    cross[:, rows, columns], cross[:, columns, rows] = angles, -angles
    angle = np.linalg.norm(angles, axis=1)[:, None, None].clip(1e-30)
    cross /= angle
    matrices = np.eye(ndim + 1) + np.sin(angle) * cross + (1 - np.cos(angle)) * (cross @ cross)
    matrices[:, :-1, -1] = shifts
    return matrices


def climb(
    scorer: Scorer, poses: np.ndarray, spacing: float, iterations: int, *, affine: bool
) -> np.ndarray:
    """Move each pose uphill, in steps that start at half of `spacing` and shorten at each turn."""
    poses, ndim = poses.copy(), poses.shape[1] - 1
    rows, columns = _PLANES[ndim]
    lengths = np.full(len(poses), spacing / 2)
    previous = np.zeros((len(poses), ndim * (ndim + 1) if affine else ndim + len(rows)))
    for _ in progress.steps(range(iterations)):
        going = np.flatnonzero(lengths >= spacing / 100)
        if not len(going):
            break
        slopes = scorer.gradients(poses[going])
        if affine:
            uphill = slopes.reshape(len(going), -1)
        else:
            uphill = np.hstack(
                [slopes[..., -1], slopes[:, rows, columns] - slopes[:, columns, rows]]
            )
        # A pose with no overlap has no gradient, and stays where it is.
        uphill = uphill / np.linalg.norm(uphill, axis=1, keepdims=True).clip(1e-6)
        lengths[going[(uphill * previous[going]).sum(1) < 0]] *= _RELAXATION
        previous[going], steps = uphill, uphill * lengths[going, None]
        if affine:
            poses[going] += poses[going, :, :-1] @ steps.reshape(slopes.shape)
        else:
            poses[going] @= rigid(steps[:, :ndim], steps[:, ndim:])
    return poses


def settle(
    scorer: Callable[[int], Scorer], pose: np.ndarray, reach: float, random: np.random.Generator
) -> np.ndarray:
    """Move `pose` to the top of its ridge, by rigid trial steps that start at `reach`.

    Along a limb the gradient is too faint to follow, but the score still has a peak. `scorer`
    draws that many new samples.
    """
    ndim = len(pose) - 1

    def moved(parameters: np.ndarray) -> np.ndarray:
        return pose @ rigid(parameters[:, :ndim], parameters[:, ndim:])

    # The cross-entropy method. New samples in each round average their noise away.
    mean = np.zeros(6 if ndim == 3 else 3)
    spread, means = reach**2 * np.eye(len(mean)), []
    for _ in progress.steps(range(_ROUNDS)):
        trials = random.multivariate_normal(0 * mean, spread, _TRIALS // 2, method="eigh")
        trials = np.concatenate([trials, -trials])
        best = trials[np.argsort(-scorer(25_000)(moved(mean + trials)))[: _TRIALS // 3]]
        mean = mean + best.mean(0)
        means.append(mean)
        spread = _KEPT_SPREAD * spread + (1 - _KEPT_SPREAD) * best.T @ best / len(best)
    poses = moved(np.array([0 * mean, np.mean(means[-_AVERAGED_ROUNDS:], 0)]))
    return poses[scorer(200_000)(poses).argmax()]
