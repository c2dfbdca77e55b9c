"""A Gaussian blur along one axis, compiled."""

import math

import numpy as np
from numba import njit

from napari_medfuse.compiled import loop
from napari_medfuse.progress import row_blocks

_RUN = 1024  # sums that stay in the cache
_PRODUCTS = 1 << 26  # between two chances to cancel


def gaussian(
    values: np.ndarray, axis: int, sigma: float, reach: float, kept: slice = slice(None)
) -> np.ndarray:
    """Blur a float image, mirrored at its ends, out to `reach` standard deviations.

    Only the part `kept` of the axis is computed and returned.
    """
    size, radius = values.shape[axis], int(reach * sigma + 0.5)
    if not radius:
        return values[(slice(None),) * axis + (kept,)]
    offsets, centres = np.arange(-radius, radius + 1), np.arange(size)[kept]
    taps = np.exp(-0.5 * (offsets / sigma) ** 2)
    taps = taps[radius:] / taps.sum()
    mirrored = np.pad(np.arange(size, dtype=np.uint64), radius, "symmetric")
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    source = np.ascontiguousarray(values).reshape(math.prod(before), size, math.prod(after))
    result = np.empty((len(source), len(centres), source.shape[2]), values.dtype)
    for rows in row_blocks(len(source), result[0].size * len(taps), _PRODUCTS):
        _correlate(source[rows], taps, mirrored, centres, result[rows])
    return result.reshape(*before, len(centres), *after)


@njit(fastmath={"contract"})
def _add(sums: np.ndarray, tap: float, first: np.ndarray, second: np.ndarray, count: int) -> None:
    for at in range(count):
        sums[at] += tap * (np.float64(first[at]) + second[at])


@loop("contract")
def _correlate(
    source: np.ndarray, taps: np.ndarray, mirrored: np.ndarray, centres: np.ndarray, out: np.ndarray
) -> None:
    """Along the middle one of three axes. `taps` run from the centre outwards."""
    (slabs, size, width), radius = source.shape, len(taps) - 1
    sums, padded = np.empty(max(size, _RUN)), np.empty(len(mirrored), source.dtype)
    for slab in range(slabs):
        if width == 1:  # the sums run along the blurred axis itself
            for at in range(len(mirrored)):
                padded[at] = source[slab, mirrored[at], 0]
            line = padded[radius:]
            for at in range(size):
                sums[at] = taps[0] * line[at]
            for tap in range(1, radius + 1):
                _add(sums, taps[tap], padded[radius - tap :], padded[radius + tap :], size)
            for at in range(len(centres)):
                out[slab, at, 0] = sums[np.uint64(centres[at])]
            continue
        for start in range(0, width, _RUN):
            count = min(_RUN, width - start)
            for row in range(len(centres)):
                middle, line = centres[row] + radius, source[slab, centres[row], start:]
                for at in range(count):
                    sums[at] = taps[0] * line[at]
                for tap in range(1, radius + 1):
                    first = source[slab, mirrored[middle - tap], start:]
                    second = source[slab, mirrored[middle + tap], start:]
                    _add(sums, taps[tap], first, second, count)
                line = out[slab, row, start:]
                for at in range(count):
                    line[at] = sums[at]
