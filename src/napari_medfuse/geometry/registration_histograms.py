"""Mutual information and its gradient, from joint histograms. numba compiles both.

`samples` are the larger image's values in 0…1, as `at_points` gives them, with NaN outside it.
`rows` are the smaller image's bins at the same points.
"""

import numpy as np
from numba import njit

from napari_medfuse.compiled import loop

_RUN = 512
_COPIES = 4  # of a histogram, so that counting in one cell doesn't wait for the last count there
_TERMS = np.arange(1024) * np.log(np.arange(1024).clip(1))


@njit
def _entropy(counts: np.ndarray, total: int) -> float:
    """With Miller and Madow's correction for few samples."""
    terms, filled = 0.0, 0
    for count in counts:
        terms += _TERMS[count] if count < len(_TERMS) else count * np.log(count)
        filled += count > 0
    return np.log(total) + ((filled - 1) / 2 - terms) / total


@loop()
def scores(samples: np.ndarray, rows: np.ndarray, bins: int) -> np.ndarray:
    """For each pose, mutual information less its part due to chance, times the overlap's root."""
    area, result = bins * bins, np.empty(len(samples))
    cells, copies = np.empty(_RUN, np.uint32), np.empty((area + 1) * _COPIES, np.uint32)
    counts = np.empty(area + 2 * bins, np.uint32)
    joint, of_small, of_large = counts[:area], counts[area : area + bins], counts[area + bins :]
    scale, last = np.float32(bins), np.float32(bins - 1)
    for pose in range(len(samples)):
        copies[:], counts[:] = 0, 0
        for start in range(0, len(rows), _RUN):
            values, own = samples[pose, 0, start:], rows[start:]
            count = min(_RUN, len(own))
            for at in range(count):
                place = values[at] * scale
                cell = own[at] * bins + np.int32(place if place < last else last)
                cells[at] = (cell if place >= 0 else area) * _COPIES + at % _COPIES
            for at in range(count):
                copies[cells[at]] += 1
        for row in range(bins):
            for column in range(bins):
                cell, count = row * bins + column, 0
                for copy in range(_COPIES):
                    count += copies[np.uint64(cell * _COPIES + copy)]
                joint[np.uint64(cell)] = count
                of_small[row] += count
                of_large[column] += count
        overlap = 0
        for row in range(bins):
            overlap += of_small[row]
        alone = _entropy(of_small, overlap) + _entropy(of_large, overlap)
        information = alone - _entropy(joint, overlap) if overlap else 0.0
        result[pose] = information * np.sqrt(overlap / len(rows))
    return result


@njit
def _spline_start(row: int, value: float, bins: int) -> tuple[np.uint64, float]:
    """The first of a value's three cells, in rows of `bins` + 2, and its place within its bin."""
    place = value * bins
    column = np.int64(min(place, bins - 1))
    return np.uint64(row * (bins + 2) + column), place - column


@njit(fastmath={"contract", "reassoc"})
def _moments(
    rates: np.ndarray,
    slopes: np.ndarray,
    us: np.ndarray,
    vs: np.ndarray,
    ws: np.ndarray,
    out: np.ndarray,
) -> None:
    by_u = by_v = by_w = total = 0.0
    for at in range(len(rates)):
        pull = rates[at] * slopes[at]
        pull = pull if rates[at] != 0 else 0.0
        by_u += pull * us[at]
        by_v += pull * vs[at]
        by_w += pull * ws[at]
        total += pull
    out[0], out[1], out[2], out[3] = by_u, by_v, by_w, total


@loop("contract")
def gradients(samples: np.ndarray, rows: np.ndarray, points: np.ndarray, bins: int) -> np.ndarray:
    """For each pose, mutual information's gradient in the 3×4 transform of the (k, n) points.

    As in Mattes' method, a spline shares each value among bins, here three, which makes the
    histogram smooth. Only the gradient's direction is kept true. `samples` have their slopes.
    """
    width, result = bins + 2, np.empty((len(samples), 3, 4))
    joint, of_large = np.empty(bins * width), np.empty(width)
    rates, us, vs, ws = np.empty(len(rows)), points[0], points[-2], points[-1]
    one, two = np.uint64(1), np.uint64(2)
    for pose in range(len(samples)):
        values = samples[pose, 0]
        joint[:], of_large[:] = 1e-9, 0
        for at in range(len(rows)):
            if values[at] >= 0:
                cell, share = _spline_start(rows[at], values[at], bins)
                joint[cell] += 0.5 * (1 - share) * (1 - share)
                joint[cell + one] += 0.5 + share * (1 - share)
                joint[cell + two] += 0.5 * share * share
        for row in range(bins):
            for column in range(width):
                of_large[column] += joint[row * width + column]
        for row in range(bins):
            for column in range(width):
                cell = np.uint64(row * width + column)
                joint[cell] = np.log(joint[cell] / of_large[column])
        for at in range(len(rows)):
            rates[at] = 0
            if values[at] >= 0:
                cell, share = _spline_start(rows[at], values[at], bins)
                before, own, after = joint[cell], joint[cell + one], joint[cell + two]
                rates[at] = (1 - share) * (own - before) + share * (after - own)
        for axis in range(3):
            _moments(rates, samples[pose, axis + 1], us, vs, ws, result[pose, axis])
    return result
