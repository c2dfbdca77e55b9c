"""What one window scores, on scalars or tensors, and the CPU loop that numba compiles around it."""

from typing import Any

import numpy as np
from numba import njit

from napari_medfuse.compiled import above, formula, loop, where

SIMILARITY, INDICES, INFORMATION = range(3)
MAPS = 8, 9, 8
"""How many of `FACTORS` each kind of score needs."""
FACTORS = (0, 3), (1, 3), (2, 3), (0, 0), (1, 1), (2, 2), (0, 2), (1, 2), (0, 1)
"""The products of A, B, F and 1 whose means under the window a score is made from."""

_SSIM_CONSTANTS = (0.01 * 255) ** 2, (0.03 * 255) ** 2
_INDEX_CONSTANTS = 2e-16, 2e-16
# In a flat window E[x²] − μ² is rounding error, which would otherwise be scored as structure.
_FLAT = 1e-9
_EPSILON = 1e-10
_VIF_NOISE, _VIFF_NOISE = 2.0, 0.005 * 255**2

_SCORES = 2, 4, 6
_ROWS, _COLUMNS, _LONGEST_WINDOW = 16, 128, 17
_TILE = (_ROWS + _LONGEST_WINDOW) * (_COLUMNS + _LONGEST_WINDOW) + 8


@formula
def _spreads(means: Any) -> Any:
    """The variances of A, B and F, and the covariances of A with F and of B with F."""
    a, b, f, aa, bb, ff, af, bf = means[:8]
    return aa - a * a, bb - b * b, ff - f * f, af - a * f, bf - b * f


@formula
def _similar(x: Any, y: Any, variances: Any, covariance: Any, constants: Any) -> Any:
    c1, c2 = constants
    return (2 * x * y + c1) * (2 * covariance + c2) / ((x * x + y * y + c1) * (variances + c2))


@formula
def _similarity(means: Any) -> Any:
    """The SSIM of F to A, and to B."""
    (a, b, f), (of_a, of_b, of_f, with_a, with_b) = means[:3], _spreads(means)
    return (
        _similar(a, f, of_a + of_f, with_a, _SSIM_CONSTANTS),
        _similar(b, f, of_b + of_f, with_b, _SSIM_CONSTANTS),
    )


@formula
def _unless_flat(spread: Any) -> Any:
    return where(abs(spread) > _FLAT, spread, 0.0)


@formula
def _indices(means: Any) -> Any:
    """Cvejic's index and whether the window counts for it, then the same for Yang's."""
    (a, b, f), (of_a, of_b, of_f, with_a, with_b) = means[:3], _spreads(means)
    of_a, of_b, of_f = _unless_flat(of_a), _unless_flat(of_b), _unless_flat(of_f)
    with_a, with_b = _unless_flat(with_a), _unless_flat(with_b)
    to_a = _similar(a, f, of_a + of_f, with_a, _INDEX_CONSTANTS)
    to_b = _similar(b, f, of_b + of_f, with_b, _INDEX_CONSTANTS)
    between = _similar(a, b, of_a + of_b, _unless_flat(means[8] - a * b), _INDEX_CONSTANTS)

    cvejic_counts = (with_a != 0) | (with_b != 0)
    # Windows that don't count get a weight of −1, and so a score of 0.
    weight = where(cvejic_counts, with_a, -1.0) / where(cvejic_counts, with_a + with_b, 1.0)
    cvejic = where(weight < 0, 0.0, where(weight > 1, 1.0, to_b + weight * (to_a - to_b)))

    yang_counts = of_a + of_b != 0
    share = of_a / above(of_a + of_b, 0.0, 1.0)
    better = where(to_a > to_b, to_a, to_b)
    yang = where(between >= 0.75, to_b + share * (to_a - to_b), better)
    return cvejic, 1.0 * cvejic_counts, yang * yang_counts, 1.0 * yang_counts


@formula
def _channel(source: Any, fusion: Any, covariance: Any) -> Any:
    """F as a source times a gain, plus distortion: the gain, then the three variances."""
    related = (source > _EPSILON) & (fusion >= _EPSILON)
    source = above(source, _EPSILON, 0.0)
    gain = above(covariance * related, 0.0, 0.0) / (source + _EPSILON)
    distortion = above(fusion - gain * covariance, _EPSILON, _EPSILON)
    return gain, gain * gain * source, distortion, source


@formula
def _information(means: Any) -> Any:
    """Signal-to-noise ratios: for `vif`, kept of A and B, then offered; the same two for `viff`."""
    of_a, of_b, of_f, with_a, with_b = _spreads(means)
    gain_a, signal_a, distortion_a, of_a = _channel(of_a, of_f, with_a)
    gain_b, signal_b, distortion_b, of_b = _channel(of_b, of_f, with_b)
    a_is_weaker = gain_a < gain_b
    return (
        signal_a / (distortion_a + _VIF_NOISE),
        signal_b / (distortion_b + _VIF_NOISE),
        of_a * (1 / _VIF_NOISE),
        of_b * (1 / _VIF_NOISE),
        where(a_is_weaker, signal_a, signal_b)
        / (where(a_is_weaker, distortion_a, distortion_b) + _VIFF_NOISE),
        where(a_is_weaker, of_a, of_b) * (1 / _VIFF_NOISE),
    )


FORMULAS = _similarity, _indices, _information


@njit(inline="always")
def _filter_by(
    count: int, line: np.ndarray, taps: np.ndarray, step: int, out: np.ndarray, size: int
) -> None:
    for at in range(size):
        even = odd = 0.0
        for tap in range(1, count, 2):
            odd += taps[tap] * line[np.uint64(at + tap * step)]
            even += taps[tap + 1] * line[np.uint64(at + (tap + 1) * step)]
        out[at] = taps[0] * line[at] + odd + even


@njit(fastmath={"contract"})
def _filter(line: np.ndarray, taps: np.ndarray, step: int, out: np.ndarray, size: int) -> None:
    """Correlate with an odd number of taps that lie `step` apart. Constant counts are faster."""
    if len(taps) == 17:
        _filter_by(17, line, taps, step, out, size)
    elif len(taps) == 11:
        _filter_by(11, line, taps, step, out, size)
    elif len(taps) == 9:
        _filter_by(9, line, taps, step, out, size)
    elif len(taps) == 7:
        _filter_by(7, line, taps, step, out, size)
    else:
        _filter_by(len(taps), line, taps, step, out, size)


@njit
def _multiply(tile: np.ndarray, first: int, second: int, out: np.ndarray, size: int) -> bool:
    """Whether any of the products is not zero."""
    x, y, found = tile[first], tile[second], False
    for at in range(size):
        out[at] = product = x[at] * y[at]
        found |= product != 0
    return found


@njit(error_model="numpy")
def _score(maps: np.ndarray, kind: int, size: int) -> None:
    """Replace the means, which lie `_TILE` apart, with the scores."""
    if kind == SIMILARITY:
        for at in range(size):
            _store(maps, at, _similarity(_load(maps, at)))
    elif kind == INDICES:
        for at in range(size):
            _store(maps, at, _indices(_load(maps, at)))
    else:
        for at in range(size):
            _store(maps, at, _information(_load(maps, at)))


@formula
def _load(maps: np.ndarray, at: int) -> Any:
    a, b, f = maps[at], maps[at + _TILE], maps[at + 2 * _TILE]
    aa, bb, ff = maps[at + 3 * _TILE], maps[at + 4 * _TILE], maps[at + 5 * _TILE]
    return a, b, f, aa, bb, ff, maps[at + 6 * _TILE], maps[at + 7 * _TILE], maps[at + 8 * _TILE]


@formula
def _store(maps: np.ndarray, at: int, scores: Any) -> None:
    for index in range(len(scores)):
        maps[at + index * _TILE] = scores[index]


@njit
def _total(scores: np.ndarray, rows: int, columns: int, pitch: int, of_logs: bool) -> float:
    """Σ x, or Σ log(1 + x), for which the product down each column needs just one logarithm."""
    down, total = np.full(columns, 1.0 if of_logs else 0.0), 0.0
    for row in range(rows):
        line = scores[row * pitch :]
        for at in range(columns):
            down[at] = down[at] * (1 + line[at]) if of_logs else down[at] + line[at]
    for value in down:
        total += np.log(value) if of_logs else value
    return total


@loop()
def sum_scores(triple: np.ndarray, taps: np.ndarray, kind: int) -> np.ndarray:
    """Sum each score over a float64 (3, H, W) triple, in tiles that stay in the cache."""
    size = len(taps)
    height, width = triple.shape[1] - size + 1, triple.shape[2] - size + 1
    tile, maps = np.ones((4, _TILE)), np.empty(len(FACTORS) * _TILE)
    products, filtered, sums = np.zeros(_TILE), np.zeros(_TILE), np.zeros(_SCORES[kind])
    for top in range(0, height, _ROWS):
        for left in range(0, width, _COLUMNS):
            rows, columns = min(_ROWS, height - top), min(_COLUMNS, width - left)
            pitch = columns + size - 1
            for image in range(3):
                for row in range(rows + size - 1):
                    line, copy = triple[image, top + row, left:], tile[image, row * pitch :]
                    for at in range(pitch):
                        copy[at] = line[at]
            for index in range(MAPS[kind]):
                (first, second), means = FACTORS[index], maps[index * _TILE :]
                if _multiply(tile, first, second, products, (rows + size - 1) * pitch):
                    _filter(products, taps, pitch, filtered, rows * pitch)
                    _filter(filtered, taps, np.intp(1), means, rows * pitch)
                else:  # black background
                    means[: rows * pitch] = 0
            _score(maps, kind, rows * pitch)
            for index in range(len(sums)):
                scores = maps[index * _TILE :]
                sums[index] += _total(scores, rows, columns, pitch, kind == INFORMATION)
    return sums


@loop()
def halve(images: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Filter float64 (K, H, W) images, and keep the even rows and columns of the result."""
    (count, height, width), size = images.shape, len(taps)
    halved = np.empty((count, (height - size) // 2 + 1, (width - size) // 2 + 1))
    down, across = np.zeros(width + len(taps)), np.empty(width)
    for image, row in np.ndindex(*halved.shape[:2]):
        down[:] = 0
        for tap in range(size):
            line, weight = images[image, 2 * row + tap], taps[tap]
            for at in range(width):
                down[at] += weight * line[at]
        _filter(down, taps, np.intp(1), across, width)
        for at in range(halved.shape[2]):
            halved[image, row, at] = across[2 * at]
    return halved
