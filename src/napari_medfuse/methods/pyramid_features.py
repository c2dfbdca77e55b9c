"""What `learned-pyramid`'s network sees of a pair. Each feature lies within −2…2.

Even channels belong to one source and odd ones to the other. Edge strengths are given outright,
since the network is too narrow to work them out for every pixel.
"""

from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_medfuse.compiled import can_compile, formula, loop, nine, root, store, three

CHANNELS = 24

_FAINT_DETAIL, _FAINT_EDGE, _NO_EDGE, _TWO = map(np.float32, (0.08, 0.4, 4e-3, 2))
_MAPS, _RUN = 7, 256


@torch.no_grad()
def features_of(levels: list[Tensor], bands: list[Tensor]) -> Tensor:
    """(N, CHANNELS, H/2, W/2), channels last, from a pair's pyramids."""
    images = functional.pad(levels[0], (1, 1, 1, 1), "replicate"), bands[0], bands[1], levels[1]
    if can_compile(*images):
        features = torch.from_numpy(_fill(*(each.contiguous().numpy() for each in images)))
    else:
        padded, finest, second, level = (each.movedim(1, 0) for each in images)
        around = padded.unfold(2, 3, 1).unfold(3, 3, 1).permute(0, 4, 5, 1, 2, 3)
        maps = _of_pixel(*around, *finest)
        quarters = ([each[:, y::2, x::2] for each in maps] for y in (0, 1) for x in (0, 1))
        features = torch.stack([*chain(*_of_block(*quarters, *second, *level))], 3)
    return features.permute(0, 3, 1, 2)


@formula
def _sobel(around: Any) -> Any:
    (a, b, c), (d, _, e), (f, g, h) = around
    return (e - d) * _TWO + (c - a) + (h - f), (b - g) * _TWO + (a - f) + (c - h)


@formula
def _squashed(value: Any, faint: Any) -> Any:
    return value / (abs(value) + faint)


@formula
def _of_pixel(around_a: Any, around_b: Any, finest_a: Any, finest_b: Any) -> Any:
    """Both sources' detail, edge strength and edge energy, and how far their gradients agree."""
    (a_x, a_y), (b_x, b_y) = _sobel(around_a), _sobel(around_b)
    energy_a, energy_b = a_x * a_x + a_y * a_y, b_x * b_x + b_y * b_y
    return (
        _squashed(finest_a, _FAINT_DETAIL),
        _squashed(finest_b, _FAINT_DETAIL),
        _squashed(root(energy_a), _FAINT_EDGE) * _TWO,
        _squashed(root(energy_b), _FAINT_EDGE) * _TWO,
        energy_a,
        energy_b,
        a_x * b_x + a_y * b_y,
    )


@formula
def _of_block(p: Any, q: Any, r: Any, s: Any, band_a: Any, band_b: Any, a: Any, b: Any) -> Any:
    """The features of 2×2 pixels, given also the second band and the sources at half the size."""
    of_a, of_b = p[4] + q[4] + r[4] + s[4], p[5] + q[5] + r[5] + s[5]
    both = of_a + of_b + _NO_EDGE
    agreement, lead = (p[6] + q[6] + r[6] + s[6]) * _TWO / both, (of_a - of_b) / both
    finest = p[0], p[1], q[0], q[1], r[0], r[1], s[0], s[1]
    second = _squashed(band_a, _FAINT_DETAIL), _squashed(band_b, _FAINT_DETAIL)
    strengths = p[2], p[3], q[2], q[3], r[2], r[3], s[2], s[3]
    return finest, second, strengths, (agreement, agreement, lead, -lead, a, b)


@formula
def _maps_at(maps: np.ndarray, at: int) -> Any:
    return (*three(maps, at, _RUN), *three(maps, at + 3 * _RUN, _RUN), maps[at + 6 * _RUN])


@loop()
def _fill(padded: np.ndarray, finest: np.ndarray, second: np.ndarray, level: np.ndarray) -> Any:
    count, _, height, width = level.shape
    features = np.empty((count, height, width, CHANNELS), np.float32)
    lines = np.empty((2, _MAPS * _RUN), np.float32)
    for n, y in np.ndindex(count, height):
        for left in range(0, 2 * width, _RUN):
            size = min(_RUN, 2 * width - left)
            for row in range(2 * y, 2 * y + 2):
                a, b, line = padded[n, 0, row:].ravel(), padded[n, 1, row:].ravel(), lines[row % 2]
                fine_a, fine_b = finest[n, 0, row, left:], finest[n, 1, row, left:]
                for at in range(size):
                    around = nine(a, left + at, 2 * width + 2), nine(b, left + at, 2 * width + 2)
                    store(line, at, _RUN, _of_pixel(*around, fine_a[at], fine_b[at]))
            upper, lower, out = lines[0], lines[1], features[n, y, left // 2 :].ravel()
            for at in range(0, size, 2):
                x = np.uint64((left + at) // 2)
                p, q = _maps_at(upper, at), _maps_at(upper, at + 1)
                r, s = _maps_at(lower, at), _maps_at(lower, at + 1)
                coarse = (
                    second[n, 0, y, x],
                    second[n, 1, y, x],
                    level[n, 0, y, x],
                    level[n, 1, y, x],
                )
                groups, start = _of_block(p, q, r, s, *coarse), at // 2 * CHANNELS
                store(out, start, 1, groups[0])
                store(out, start + 8, 1, groups[1])
                store(out, start + 10, 1, groups[2])
                store(out, start + 18, 1, groups[3])
    return features
