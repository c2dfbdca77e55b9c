"""Sums over a triple's pixels, and over a sliding Gaussian window placed only where it fits."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_medfuse.compiled import can_compile
from napari_medfuse.devices import on_all_cores
from napari_medfuse.metrics import window_scores
from napari_medfuse.progress import checkpoint, steps

_CPU_STRIP_PIXELS = 80_000  # the maps of one strip stay in the cache
_GPU_STRIP_PIXELS = 1 << 22
_FEWEST_ROWS = 32
_BLOCK = 32


class Window(NamedTuple):
    size: int
    sigma: float

    @property
    def taps(self) -> np.ndarray:
        curve = np.exp(-((np.arange(self.size) - self.size // 2) ** 2) / (2 * self.sigma**2))
        return curve / curve.sum()


def real_dtype(images: Tensor) -> torch.dtype:
    return images.dtype if images.is_floating_point() else torch.float64


def real(images: Tensor) -> Tensor:
    return images.to(real_dtype(images))


def undefined(triple: Tensor) -> Tensor:
    return triple.new_full((len(triple),), torch.nan, dtype=real_dtype(triple))


def in_strips(images: Tensor, overlap: int) -> Iterator[Tensor]:
    """Cut (N, C, H, W) into views of rows that overlap, so that each window lies in just one.

    They start on even rows.
    """
    height, width = images.shape[-2:]
    budget = _CPU_STRIP_PIXELS if images.is_cpu else _GPU_STRIP_PIXELS
    rows = max(1, budget // (len(images) * width * _FEWEST_ROWS)) * _FEWEST_ROWS
    for top in range(0, height - overlap, rows):
        checkpoint()
        yield images[..., top : top + rows + overlap, :]


def sum_strips(
    images: Tensor, overlap: int, maps_of: Callable[[Tensor], Iterable[Tensor]]
) -> Tensor:
    """Sum each map that `maps_of` makes over all its pixels, a strip at a time.

    The maps are (N, H, W) or (N, K, H, W). The sums are stacked as (all the Ks, N).
    """
    totals = []
    for strip in in_strips(images, overlap):
        sums = [values.sum((-2, -1)).reshape(len(images), -1) for values in maps_of(strip)]
        totals.append(torch.cat(sums, 1).to(real_dtype(images)))
    return torch.stack(totals).sum(0).T


def sum_windows(triple: Tensor, window: Window, kind: int) -> Tensor:
    """Sum each score of one kind in `window_scores` over all windows, as (scores, N)."""
    return (_sum_compiled if can_compile(triple) else _sum_with_torch)(triple, window, kind)


def halved(triple: Tensor, window: Window) -> Tensor:
    """Filter with the window, and keep the even rows and columns of the result."""
    if not can_compile(triple):
        strips = in_strips(triple, window.size - 1)
        return torch.cat([_LocalMean.apply(real(strip), window, 2) for strip in strips], -2)
    halves = np.concatenate(_run_compiled(window_scores.halve, triple, window), -2)
    return torch.from_numpy(halves).to(real_dtype(triple))


def _run_compiled(
    kernel: Callable[..., np.ndarray], triple: Tensor, window: Window, *arguments: int
) -> list[np.ndarray]:
    """For each strip, what the kernel makes of each of the N triples, stacked."""
    taps = window.taps

    def run(strip: np.ndarray) -> np.ndarray:
        triples = np.ascontiguousarray(strip, np.float64)
        return np.stack([kernel(each, taps, *arguments) for each in triples])

    strips = [strip.numpy() for strip in in_strips(triple, window.size - 1)]
    with on_all_cores(len(strips)) as share_out:
        results = share_out(run, strips)
        return [next(results) for _ in steps(strips)]


def _sum_compiled(triple: Tensor, window: Window, kind: int) -> Tensor:
    sums = np.sum(_run_compiled(window_scores.sum_scores, triple, window, kind), 0)
    return torch.from_numpy(sums.T).to(real_dtype(triple))


def _sum_with_torch(triple: Tensor, window: Window, kind: int) -> Tensor:
    def maps_of(strip: Tensor) -> Iterable[Tensor]:
        images = real(strip).unbind(1)
        factors = window_scores.FACTORS[3 : window_scores.MAPS[kind]]
        products = torch.stack([*images, *(images[x] * images[y] for x, y in factors)])
        scores = window_scores.FORMULAS[kind](_LocalMean.apply(products, window, 1).unbind())
        return map(torch.log1p, scores) if kind == window_scores.INFORMATION else scores

    return sum_strips(triple, window.size - 1, maps_of)


@lru_cache(maxsize=64)
def _band_matrix(window: Window, step: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Row i holds the window's taps, from column i·step on."""
    band = np.zeros((_BLOCK, (_BLOCK - 1) * step + window.size))
    for row, weights in enumerate(band):
        weights[row * step :][: window.size] = window.taps
    return torch.tensor(band, dtype=dtype, device=device)


def _filtered(images: Tensor, window: Window, step: int) -> Tensor:
    """Products with a band matrix are several times faster than torch's convolution."""
    band = _band_matrix(window, step, images.dtype, images.device)
    for axis in (-2, -1):
        count, blocks = (images.shape[axis] - window.size) // step + 1, []
        for start in range(0, count, _BLOCK):
            outputs = min(_BLOCK, count - start)
            taps = band[:outputs, : (outputs - 1) * step + window.size]
            block = images.narrow(axis, start * step, taps.shape[1])
            blocks.append(taps @ block if axis == -2 else block @ taps.T)
        images = blocks[0] if len(blocks) == 1 else torch.cat(blocks, axis)
    return images


class _LocalMean(torch.autograd.Function):
    """Filters (…, H, W) with the window, and keeps every `step`th row and column of the result.

    The window is symmetric, so the gradient is the same filter. Autograd's own takes far longer.
    """

    @staticmethod
    def forward(context: Any, images: Tensor, window: Window, step: int) -> Tensor:
        context.settings = images.shape, window, step
        return _filtered(images, window, step)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (*batch, height, width), window, step = context.settings
        reach = window.size - 1
        spread = gradient.new_zeros(*batch, height + reach, width + reach)
        spread[..., reach:height:step, reach:width:step] = gradient
        return _LocalMean.apply(spread, window, 1), None, None
