"""Finding the pose of one image in another, from many starts and from coarse to fine.

A pose is the matrix from the world of `small`, the image with the smaller field of view, to the
world of `large`.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from napari_medfuse import progress
from napari_medfuse.devices import Map
from napari_medfuse.geometry.registration_climb import climb, rigid, settle
from napari_medfuse.geometry.registration_images import Grey
from napari_medfuse.geometry.registration_score import Scorer


class _Effort(NamedTuple):
    samples: int
    bins: int
    iterations: int


_COARSEST_SIDE = {2: 40, 3: 20}  # voxels across the smaller image
_WIDEST_TURN = math.radians(45)
_GUESSES = 20_000
_SHORTLIST = 1200
_STARTS = 24
_FINALISTS = 5
_HEADER_ADVANTAGE = 1.05  # in a near tie, as between look-alike parts, the headers decide
_COARSE = _Effort(samples=1500, bins=12, iterations=40)
_MIDDLE = _Effort(samples=6000, bins=24, iterations=50)
_FINE = _Effort(samples=60_000, bins=48, iterations=60)


@dataclass(frozen=True, eq=False)
class _Level:
    """Both images at one spacing."""

    small: Grey
    large: Grey
    spacing: float
    random: np.random.Generator
    run: Map

    def scorer(self, samples: int, *, bins: int = 24) -> Scorer:
        indices = self.small.random_indices(samples, self.random)
        return Scorer(self.small, self.large, indices, bins=bins, run=self.run)

    def climb(self, poses: np.ndarray, effort: _Effort, *, affine: bool) -> np.ndarray:
        scorer = self.scorer(effort.samples, bins=effort.bins)
        return climb(scorer, poses, self.spacing, effort.iterations, affine=affine)


def find_pose(
    small: Grey, large: Grey, finest: float, *, affine: bool, seed: int, run: Map
) -> np.ndarray:
    """The pose with the most mutual information, found at spacings down to `finest`."""
    # In this world a unit of shift and a radian of turn move the image about equally far.
    radius = float(np.sqrt(np.mean((small.spacing * small.shape) ** 2) / 6))
    to_unit = _translation(-small.centre / radius) @ np.diag([*[1 / radius] * small.ndim, 1])
    small, large, finest = small.moved(to_unit), large.moved(to_unit), finest / radius
    random = np.random.default_rng(seed)

    def level(spacing: float) -> _Level:
        return _Level(small.at_spacing(spacing), large.at_spacing(spacing), spacing, random, run)

    coarse = level(max(small.side / _COARSEST_SIDE[small.ndim], finest))
    middle = level(max(coarse.spacing / 2, finest))
    # The first pose is always the one that set out from the headers' position.
    with progress.part(0, 0.15):
        poses = _starts(coarse)
    with progress.part(0.15, 0.3):
        poses = coarse.climb(poses, _COARSE, affine=False)
        scores = middle.scorer(10_000)(poses)
        scores[0] = np.inf
        poses = _best(poses, scores, _FINALISTS, coarse.spacing)
    with progress.part(0.3, 0.4):
        poses = middle.climb(poses, _MIDDLE, affine=affine)
        scores = middle.scorer(60_000)(poses)
        scores[0] *= _HEADER_ADVANTAGE
        poses = poses[[scores.argmax()]]
    with progress.part(0.4, 0.55):
        halvings = max(1, round(math.log2(middle.spacing / finest)))
        spacings = np.geomspace(middle.spacing, finest, halvings + 1)[0 if affine else 1 :]
        for spacing in progress.steps(spacings.tolist()):
            fine = level(spacing)
            poses = fine.climb(poses, _FINE, affine=affine)
    with progress.part(0.55, 1):
        pose = settle(partial(fine.scorer, bins=32), poses[0], middle.spacing, random)
    return np.linalg.inv(to_unit) @ pose @ to_unit


def _starts(level: _Level) -> np.ndarray:
    """The headers' pose, the fields' and masses' centres matched, and the best of many guesses."""
    small, large, random = level.small, level.large, level.random
    anchors = np.array([np.zeros(small.ndim), large.centre, large.mass_centre - small.mass_centre])
    half = _GUESSES // 2
    nearby = random.choice(anchors, half) + random.normal(0, small.side / 8, (half, small.ndim))
    anywhere = large.world(large.random_indices(half, random).T)
    angles = random.normal(size=(_GUESSES, 3 if small.ndim == 3 else 1))
    angles *= (random.uniform(0, _WIDEST_TURN, _GUESSES) / np.linalg.norm(angles, axis=1))[:, None]
    guesses = rigid(np.concatenate([nearby, anywhere]), angles)
    guesses = guesses[np.argsort(-level.scorer(256, bins=8)(guesses), kind="stable")[:_SHORTLIST]]
    best = _best(guesses, level.scorer(1024, bins=12)(guesses), _STARTS, 3 * level.spacing)
    return np.array([*map(_translation, anchors), *best])


def _translation(shift: np.ndarray) -> np.ndarray:
    matrix = np.eye(len(shift) + 1)
    matrix[:-1, -1] = shift
    return matrix


def _best(poses: np.ndarray, scores: np.ndarray, count: int, apart: float) -> np.ndarray:
    """Up to `count` poses, the best first, none within `apart` of a better one."""
    left = poses[np.argsort(-scores, kind="stable")]
    kept: list[np.ndarray] = []
    while len(left) and len(kept) < count:
        kept.append(left[0])
        left = left[np.linalg.norm(left - left[0], axis=(1, 2)) > apart]
    return np.array(kept)
