"""Mutual information of many poses at once, in a form that compares across overlaps."""

from collections.abc import Callable

import numpy as np

from napari_medfuse import progress
from napari_medfuse.devices import Map
from napari_medfuse.geometry import registration_histograms as histograms
from napari_medfuse.geometry.interpolation import at_points
from napari_medfuse.geometry.registration_images import Grey

_BATCH_VALUES = 1 << 18


class Scorer:
    """Scores matrices from `small`'s world to `large`'s, always at the same points of `small`.

    Plain mutual information rewards a sliver of overlap, where a few samples agree by chance. So
    the part due to chance is taken off, and the rest is weighted by the root of the overlap.
    """

    def __init__(
        self, small: Grey, large: Grey, indices: np.ndarray, *, bins: int, run: Map = map
    ) -> None:
        """`indices` are (ndim, n) places in `small`."""
        self._large, self._bins, self._run, self._indices = large.values, bins, run, indices
        self._from_index, self._to_index = small.affine, np.linalg.inv(large.affine)[:-1]
        values = at_points(small.values, np.eye(small.ndim + 1)[None, :-1], indices)[0, 0]
        self._rows = np.fmin(values * bins, bins - 1).astype(np.uint8)

    def __call__(self, poses: np.ndarray) -> np.ndarray:
        def score(transforms: np.ndarray) -> np.ndarray:
            samples = at_points(self._large, transforms, self._indices)
            return histograms.scores(samples, self._rows, self._bins)

        return self._in_batches(score, poses, 1)

    def gradients(self, poses: np.ndarray) -> np.ndarray:
        """Which way plain mutual information rises, in the top rows of `step` in `pose @ step`."""

        def gradient(transforms: np.ndarray) -> np.ndarray:
            samples = at_points(self._large, transforms, self._indices, slopes=True)
            return histograms.gradients(samples, self._rows, self._indices, self._bins)

        ndim = len(self._indices)
        by_index = self._in_batches(gradient, poses, 4)[:, -ndim:, -ndim - 1 :]
        return (self._to_index @ poses)[..., :-1].mT @ by_index @ self._from_index.T

    def _in_batches(
        self, work: Callable[[np.ndarray], np.ndarray], poses: np.ndarray, values_a_point: int
    ) -> np.ndarray:
        """A pose is worked out whole by one thread, so their number can't change a result."""
        transforms = self._to_index @ poses @ self._from_index
        count = -(-len(poses) * len(self._rows) * values_a_point // _BATCH_VALUES)
        batches, results = np.array_split(transforms, min(count, len(poses))), []
        for result in (self._run if len(batches) > 1 else map)(work, batches):
            progress.checkpoint()
            results.append(result)
        return np.concatenate(results)
