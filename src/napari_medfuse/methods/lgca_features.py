"""Feature maps that are computed, stored and mixed a tile at a time."""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from napari_medfuse.methods.blocks import large_empty, spans
from napari_medfuse.methods.products import multiply
from napari_medfuse.progress import steps
from napari_medfuse.threads import for_each_tile

GAUSSIAN = 0.25, 0.5, 0.25
"""The taps, along one axis, of the blur in LGCA pooling."""

_CPU_TILE_VALUES = 1 << 20
_GPU_TILE_VALUES = 1 << 25


class Features(NamedTuple):
    """An (N, C, H, W) batch, which need not be in memory."""

    like: Tensor
    """Has its shape, dtype and device."""
    read: Callable[[slice, slice], Tensor]
    """Gives some rows and columns."""

    @classmethod
    def of(cls, images: Tensor) -> "Features":
        return cls(images, lambda rows, columns: images[:, :, rows, columns])

    def tiles(self) -> list[tuple[slice, slice]]:
        count, channels, *shape = self.like.shape
        budget = _CPU_TILE_VALUES if self.like.is_cpu else _GPU_TILE_VALUES
        side = max(16, math.isqrt(budget // (count * channels)))
        rows, columns = ([own for own, _, _ in spans(size, side)] for size in shape)
        return list(product(rows, columns))

    def pooled(
        self, function: Callable[[Tensor], Tensor], channels: int, dtype: torch.dtype
    ) -> "Features":
        """Through a function that halves both sides, and looks two pixels beyond each 2×2."""
        count, _, height, width = self.like.shape

        def read(*tile: slice) -> Tensor:
            wider = (slice(max(0, 2 * x.start - 2), 2 * x.stop + 2) for x in tile)
            kept = (slice(min(1, x.start), min(1, x.start) + x.stop - x.start) for x in tile)
            return function(self.read(*wider))[:, :, *kept].to(dtype)

        like = self.like.new_empty((), dtype=dtype).expand(count, channels, height // 2, width // 2)
        return Features(like, read)

    def stored(self) -> Tensor:
        tiles, (count, channels, height, width) = self.tiles(), self.like.shape
        if len(tiles) == 1:
            return self.read(*tiles[0])
        images = large_empty((count, height, width, channels), self.like).permute(0, 3, 1, 2)

        def store(tile: tuple[slice, slice]) -> None:
            images[:, :, *tile] = self.read(*tile)

        for_each_tile(store, tiles, images, steps)
        return images


def mix_channels(images: Tensor, matrices: Tensor, bias: Tensor | None = None) -> Tensor:
    """A 1×1 convolution of channels-last images, by (N, outputs, inputs) matrices."""
    values = images.flatten(2).mT
    if len(matrices) == 1:
        mixed = multiply(values[0], matrices.mT, bias)[None]
    else:
        mixed = values @ matrices.mT if bias is None else torch.baddbmm(bias, values, matrices.mT)
    return mixed.unflatten(1, images.shape[2:]).permute(0, 3, 1, 2)
