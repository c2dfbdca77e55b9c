"""Working on a large image in blocks that stay in the CPU's cache, with no large temporaries."""

import math
from collections.abc import Callable, Sequence
from itertools import product
from threading import Lock

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from napari_medfuse.threads import Report, for_each_tile

_LARGEST_WHOLE = 1 << 19  # pixels
_BLOCK_PIXELS = 1 << 17

Span = tuple[slice, slice, slice]
"""A part of an axis, that part with a margin on both sides, and the first within the second."""


def is_large(images: Tensor) -> bool:
    return images.is_cpu and math.prod(images.shape[-2:]) > _LARGEST_WHOLE


def large_empty(shape: tuple[int, ...], like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
    """`like.new_empty`. NumPy asks for huge pages, which are far cheaper to touch than torch's."""
    dtype = dtype or like.dtype
    if not like.is_cpu:
        return like.new_empty(shape, dtype=dtype)
    memory = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    return torch.from_numpy(memory).view(dtype).view(shape)


def padded(images: Tensor, multiple: int) -> Tensor:
    """With the last rows and columns repeated, up to sides that `multiple` divides."""
    below, right = (-size % multiple for size in images.shape[-2:])
    return pad(images, (0, right, 0, below), mode="replicate") if below or right else images


def spans(size: int, longest: int, reach: int = 0, multiple: int = 1) -> list[Span]:
    """Nearly equal parts of an axis, with margins of `reach`. They start at multiples."""
    step, parts = math.ceil(size / math.ceil(size / longest) / multiple) * multiple, []
    for start in range(0, size, step):
        before, stop = min(start, reach), min(size, start + step)
        parts.append(
            np.s_[start:stop, start - before : stop + reach, before : before + stop - start]
        )
    return parts


def for_lines(work: Callable[[slice], None], images: Tensor, axis: int) -> None:
    """Call `work` with blocks of rows (axis −2) or of columns (axis −1); on a GPU, with all."""
    size, length = images.shape[axis], images.shape[-3 - axis]
    longest = max(1, _BLOCK_PIXELS // length) if images.is_cpu else size
    for_each_tile(work, [own for own, _, _ in spans(size, longest)], images)


def in_tiles(function: Callable[..., Tensor], *images: Tensor, reach: int = 0) -> Tensor:
    """`function(*images)`, where no pixel of its result depends on any over `reach` away."""
    return several_in_tiles(lambda *tiles: [function(*tiles)], *images, reach=reach)[0]


def several_in_tiles(
    function: Callable[..., list[Tensor]], *images: Tensor, reach: int = 0
) -> list[Tensor]:
    """`in_tiles`, for a function with several results."""
    if not is_large(images[0]):
        return function(*images)
    height, width = images[0].shape[-2:]
    side = max(math.isqrt(_BLOCK_PIXELS), 16 * reach)
    columns = side if reach else width
    down, across = spans(height, max(1, side**2 // columns), reach), spans(width, columns, reach)
    return stitched(function, images, down, across)


def stitched(
    function: Callable[..., list[Tensor]],
    images: Sequence[Tensor],
    down: list[Span],
    across: list[Span],
    report: Report = iter,
) -> list[Tensor]:
    """Join the function's results on each tile of the images."""
    shape, allocating = images[0].shape[-2:], Lock()
    results: list[Tensor] = []

    def fill(tile: tuple[Span, Span]) -> None:
        own, read, kept = zip(*tile, strict=True)
        parts = function(*(each[..., *read] for each in images))
        with allocating:
            if not results:
                results.extend([large_empty((*x.shape[:-2], *shape), x) for x in parts])
        for result, values in zip(results, parts, strict=True):
            result[..., *own] = values[..., *kept]

    for_each_tile(fill, list(product(down, across)), images[0], report)
    return results
