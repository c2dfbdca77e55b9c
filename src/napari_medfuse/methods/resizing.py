"""Halving and enlarging (N, C, H, W) batches. On the CPU, torch's own way is far slower."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_medfuse.compiled import can_compile, formula, loop, three

_OUTER, _INNER = np.float32(1 / 8), np.float32(3 / 8)


def halve(images: Tensor) -> Tensor:
    """Filter with 1 3 3 1 and keep every second pixel. The sides must be even."""
    if can_compile(images):
        return torch.from_numpy(_halve(images.contiguous().numpy()))
    images = functional.pad(images, (1, 1, 1, 1), mode="replicate")
    for axis in (2, 3):
        images = _between(*images.unfold(axis, 4, 2).unbind(-1))
    return images


def enlarge(images: Tensor, factor: int = 2) -> Tensor:
    if can_compile(images):
        return torch.from_numpy(_enlarge(images.contiguous().numpy(), factor))
    return functional.interpolate(images, scale_factor=factor, mode="bilinear")


def add_doubled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Add each coarse pixel to its 2×2 fine ones, channels last. It may overwrite `fine`."""
    if not can_compile(fine, coarse) or fine.dtype != torch.float32:
        return functional.interpolate(coarse, scale_factor=2).add_(fine)
    fine, coarse = (each.permute(0, 2, 3, 1).contiguous() for each in (fine, coarse))
    _add_doubled(fine.numpy(), coarse.numpy())
    return fine.permute(0, 3, 1, 2)


@loop()
def _add_doubled(fine: np.ndarray, coarse: np.ndarray) -> None:
    count, height, width, channels = fine.shape
    for n, y in np.ndindex(count, height):
        for x in range(width):
            for channel in range(channels):
                fine[n, y, x, channel] += coarse[n, y // 2, x // 2, channel]


@formula
def _between(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (a + d) * _OUTER + (b + c) * _INNER


@loop()
def _halve(images: np.ndarray) -> np.ndarray:
    count, channels, height, width = images.shape
    halves = np.empty((count, channels, height // 2, width // 2), np.float32)
    line = np.empty(width + 2, np.float32)
    for n, channel, y in np.ndindex(halves.shape[:3]):
        image, up, low = images[n, channel], max(0, 2 * y - 1), min(height - 1, 2 * y + 2)
        for x in range(width):
            line[x + 1] = _between(
                image[up, x], image[2 * y, x], image[2 * y + 1, x], image[low, x]
            )
        line[0], line[-1] = line[1], line[-2]
        for x in range(width // 2):
            halves[n, channel, y, x] = _between(*three(line, 2 * x, 1), line[np.uint64(2 * x + 3)])
    return halves


@formula
def _neighbours(size: int, factor: int) -> Any:
    """For each new pixel along an axis, the old ones on each side, and the second's share."""
    places = np.maximum((np.arange(size * factor) + 0.5) / factor - 0.5, 0)
    before = places.astype(np.uint32)
    after = np.minimum(before + 1, size - 1).astype(np.uint32)
    return before, after, (places - before).astype(np.float32)


@loop()
def _enlarge(images: np.ndarray, factor: int) -> np.ndarray:
    count, channels, height, width = images.shape
    large = np.empty((count, channels, height * factor, width * factor), np.float32)
    wide = np.empty((height, width * factor), np.float32)
    (left, right, across), (up, low, down) = _neighbours(width, factor), _neighbours(height, factor)
    for n, channel in np.ndindex(count, channels):
        for y in range(height):
            line = images[n, channel, y]
            for x in range(width * factor):
                wide[y, x] = line[left[x]] + across[x] * (line[right[x]] - line[left[x]])
        for y in range(height * factor):
            first, second, share = wide[up[y]], wide[low[y]], down[y]
            for x in range(width * factor):
                large[n, channel, y, x] = first[x] + share * (second[x] - first[x])
    return large
