"""Keeping the edge of the overlay's field of view from being fused as an edge of the patient."""

from itertools import groupby

import numpy as np
import scipy  # its submodules load on first use, which most pairs never come to
import torch
from torch import Tensor


class GapFiller:
    """Continues the overlay into its gaps as the base, plus their difference at the nearest pixel.

    That adds no edge of its own, and leaves an image that is fused with itself as it is.
    """

    def __init__(self) -> None:
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # most slices have the same gaps

    def __call__(self, base: Tensor, overlay: Tensor, gaps: Tensor) -> Tensor:
        """All are (N, 1, H, W), and `gaps` is on the CPU."""
        places, first = [self._places(each[0]) for each in gaps.numpy()], 0
        filled = overlay.clone(memory_format=torch.contiguous_format)
        for _, alike in groupby(places, id):
            run = slice(first, first + len(list(alike)))
            empty, nearest = torch.from_numpy(places[first]).to(base.device)
            under, over = base[run].flatten(1), filled[run].flatten(1)
            over[:, empty] = (over[:, nearest] - under[:, nearest] + under[:, empty]).clamp_(0, 1)
            first = run.stop
        return filled

    def _places(self, gaps: np.ndarray) -> np.ndarray:
        last = self._last  # another thread may replace it
        if last is None or not np.array_equal(last[0], gaps):
            last = self._last = gaps, nearest_pixels(gaps)
        return last[1]


def nearest_pixels(gaps: np.ndarray) -> np.ndarray:
    """The flat index of each gap, and that of the nearest pixel that is none: (2, gaps)."""
    if gaps.all():
        return np.zeros((2, 0), np.int32)
    empty = np.flatnonzero(gaps)
    rows, columns = (np.flatnonzero(~gaps.all(axis))[[0, -1]] for axis in (1, 0))
    if gaps[rows[0] : rows[1] + 1, columns[0] : columns[1] + 1].any():
        found = scipy.ndimage.distance_transform_edt(gaps, None, False, return_indices=True)
        row, column = found.reshape(2, -1)[:, empty]
    else:  # the field of view is a rectangle, as it is unless the overlay is turned
        row, column = np.divmod(empty, gaps.shape[1])
        row, column = row.clip(*rows), column.clip(*columns)
    return np.stack([empty, row * gaps.shape[1] + column], dtype=np.int32)
