"""The non-subsampled contourlet transform (da Cunha, Zhou and Do, 2006), for any image size.

It matches their toolbox with the filters `maxflat` and `dmaxflat7`. Both of its filter banks are
polynomials of a *mapping* t, a filter that is near +1 in one channel's passband and near −1 in the
other's: analysis is a(t) and b(−t), synthesis is b(t) and a(−t). The pyramid applies its small
mapping directly, with a mirrored boundary. The directional tree is periodic, so it multiplies
spectra. Levels run from the coarsest scale to the finest; level n gives 2ⁿ directions.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache, partial, reduce
from itertools import product, starmap

import numpy as np
import torch
from torch import Tensor

from napari_medfuse.methods import blocks
from napari_medfuse.methods.fourier import image_of, spectrum_of
from napari_medfuse.progress import checkpoint, steps

_ROOT2 = math.sqrt(2)
# Coefficients, constant term first. a(t)·b(t) + a(−t)·b(−t) = 1, which makes the banks invert.
_A = (_ROOT2 / 2, 0.5, (1 - _ROOT2) / 2, 0.0)
_B = (_ROOT2 / 2, 2 - _ROOT2, (1 - _ROOT2) / 2, _ROOT2 - 1.5)
_A_MINUS, _B_MINUS = (tuple(c * (-1) ** power for power, c in enumerate(p)) for p in (_A, _B))
_ANALYSIS, _SYNTHESIS = (_A, _B_MINUS), (_B, _A_MINUS)

_DIAMOND_ORDER = 7
_PYRAMID_REACH = 9  # pixels at the finest scale: three mappings of three each
_SMALL_SIDE = 64
_LARGEST_CACHED = 1 << 22  # pixels times directions
_GPU_PIXELS = 1 << 25  # of the bands that are held at once


@lru_cache(maxsize=256)
def _mirrored(size: int, reach: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The indices that continue an axis backwards, and forwards."""
    places = torch.arange(-reach, size + reach, device=device) % (2 * size)
    places = places.minimum(2 * size - 1 - places)
    return places[:reach], places[-reach:]


def _smoothed(images: Tensor, axis: int, spread: int) -> Tensor:
    size, reach = images.shape[axis], 3 * spread
    before, after = (images.index_select(axis, x) for x in _mirrored(size, reach, images.device))
    padded, smooth = torch.cat([before, images, after], axis), images * 0.5
    for offset, tap in ((-3, -1), (-1, 9), (1, 9), (3, -1)):
        smooth.add_(padded.narrow(axis, reach + offset * spread, size), alpha=tap / 32)
    return smooth


def _pyramid_mapping(images: Tensor, spread: int) -> Tensor:
    """Apply T = 2·p(u)·p(v) − 1, p being the taps (−1, 0, 9, 16, 9, 0, −1)/32, `spread` apart."""
    checkpoint()
    smooth = _smoothed(_smoothed(images, -2, spread), -1, spread)
    return smooth.mul_(2).sub_(images)


@lru_cache(maxsize=64)
def _smoothing_matrix(size: int, spread: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return _smoothed(torch.eye(size, dtype=dtype, device=device), -1, spread)


def _mapping_by_matrices(images: Tensor, spread: int) -> Tensor:
    """`_pyramid_mapping` in few calls, which are what costs on the search's small tiles."""
    down, across = (
        _smoothing_matrix(size, spread, images.dtype, images.device) for size in images.shape[-2:]
    )
    return (down.T @ (images @ across)).mul_(2).sub_(images)


def _split(images: Tensor, spread: int) -> list[Tensor]:
    power, both = images, [images * terms[0] for terms in _ANALYSIS]
    for degree in (1, 2, 3):
        power = _pyramid_mapping(power, spread)
        for channel, terms in zip(both, _ANALYSIS, strict=True):
            channel.add_(power, alpha=terms[degree])
    return both


def _merge(lowpass: Tensor, detail: Tensor, spread: int) -> Tensor:
    (low_term, high_term), *terms = reversed(list(zip(*_SYNTHESIS, strict=True)))
    total = torch.add(lowpass * low_term, detail, alpha=high_term)
    mapping = _pyramid_mapping if max(total.shape[-2:]) > _SMALL_SIDE else _mapping_by_matrices
    for low_term, high_term in terms:  # Horner's rule
        total = mapping(total, spread)
        total.add_(lowpass, alpha=low_term).add_(detail, alpha=high_term)
    return total


def split_scale(images: Tensor, step: int) -> list[Tensor]:
    """Split (…, H, W) into a lowpass and a detail image. Step 0 is the finest."""
    split = partial(_split, spread=2**step)
    return blocks.several_in_tiles(split, images, reach=_PYRAMID_REACH << step)


def merge_scales(lowpass: Tensor, details: Sequence[Tensor]) -> Tensor:
    """Invert `split_scale` for each of the details, which run from the coarsest."""
    for step, detail in zip(reversed(range(len(details))), details, strict=True):
        merge = partial(_merge, spread=2**step)
        lowpass = blocks.in_tiles(merge, lowpass, detail, reach=_PYRAMID_REACH << step)
    return lowpass


@cache
def _fan_taps() -> np.ndarray:
    """The maximally flat diamond mapping, moved by π along the columns: 15×15 taps."""
    order = _DIAMOND_ORDER
    sine2, cosine2 = np.array([(-1, 2, -1), (1, 2, 1)]) / 4  # of half the frequency
    bernstein = np.array(
        [
            math.comb(order, i) * reduce(np.convolve, [sine2] * i + [cosine2] * (order - i))
            for i in range(order + 1)
        ]
    )
    signs = np.sign(order - np.add.outer(np.arange(order + 1), np.arange(order + 1)))
    return bernstein.T @ signs @ bernstein * (-1.0) ** np.arange(-order, order + 1)


def _direction_mapping(stage: int, band: int, shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """The mapping that splits `band` at `stage`, as two matrices whose product is its response."""
    row, column = np.mgrid[-7:8, -7:8].reshape(2, -1)
    taps = _fan_taps().ravel()
    if stage == 2:
        row, column = row + column, column - row
    elif stage > 2:
        half, parity = 2 ** (stage - 2), (-1) ** band
        shear = 2 * (band % half // 2) - half // 2 + 1 + parity
        row, column, taps = 2 * row - 2 * shear * column, half * column, -parity * taps
        if band >= half:
            row, column = column, row
    # Σ tap·cos(row·u + column·v), gathered by column offset to keep the product's rank low.
    offsets, group = np.unique(column, return_inverse=True)
    grouped = np.zeros((shape[0], len(offsets)))
    np.add.at(grouped, (row % shape[0], group), taps)
    down = np.fft.ifft(grouped, axis=0, norm="forward")
    across = np.exp(2j * np.pi * np.outer(offsets, np.fft.rfftfreq(shape[1])))
    return np.hstack([down.real, -down.imag]), np.vstack([across.real, across.imag])


def _evaluate(coefficients: Sequence[float], mapping: Tensor) -> Tensor:
    total = mapping * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        total.add_(coefficient).mul_(mapping)
    return total.add_(coefficients[0])


def _make_responses(
    stages: int, bands: range, shape: tuple[int, int], dtype: torch.dtype, device: torch.device
) -> Tensor:
    """Their analysis and synthesis responses on the grid of `rfft2`: (2, bands, H, W/2 + 1)."""
    like = torch.empty(0, dtype=dtype, device=device)
    responses = blocks.large_empty((2, len(bands), shape[0], shape[1] // 2 + 1), like).fill_(1)

    def multiply(both: Tensor, channel: int, down: Tensor, across: Tensor, rows: slice) -> None:
        mapping = down[rows] @ across
        for response, bank in zip(both, (_ANALYSIS, _SYNTHESIS), strict=True):
            response[rows] *= _evaluate(bank[channel], mapping)

    for (index, band), stage in product(enumerate(bands), range(1, stages + 1)):
        parent, channel = divmod(band >> (stages - stage), 2)
        down, across = (
            torch.as_tensor(x, dtype=dtype, device=device)
            for x in _direction_mapping(stage, parent, shape)
        )
        work = partial(multiply, responses[:, index], channel, down, across)
        blocks.for_lines(work, responses, -2)
    return responses


_cached_responses = lru_cache(maxsize=8)(_make_responses)


def _responses(stages: int, bands: range, like: Tensor) -> Tensor:
    shape = like.shape[-2], like.shape[-1]
    if math.prod(shape) << stages > (_LARGEST_CACHED if like.is_cpu else _GPU_PIXELS):
        return _make_responses(stages, bands, shape, like.dtype, like.device)
    every = _cached_responses(stages, range(2**stages), shape, like.dtype, like.device)
    return every[:, bands.start : bands.stop]


def _synthesise(groups: Iterable[tuple[Tensor, Tensor]], width: int) -> Tensor:
    """Merge groups of (…, bands, H, W), each with its responses, into (…, 1, H, W)."""

    def filtered(bands: Tensor, responses: Tensor) -> Tensor:
        spectra = spectrum_of(bands)

        def multiply(rows: slice) -> None:
            spectra[..., rows, :] *= responses[:, rows]

        if blocks.is_large(bands):  # torch would make a complex copy of the whole response
            blocks.for_lines(multiply, spectra, -2)
        else:
            spectra *= responses
        return reduce(Tensor.add_, spectra.split(1, -3))

    spectra = starmap(filtered, groups)
    total = next(spectra)
    for spectrum in spectra:
        total += spectrum
        del spectrum  # or it would be held while the next is made
    return image_of(total, width)


def decompose(images: Tensor, levels: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
    """Split (…, H, W) into a lowpass image and, for each scale, bands of shape (2ⁿ, …, H, W)."""
    scales = []
    for step, stages in enumerate(reversed(levels)):
        images, detail = split_scale(images, step)
        analysis, _ = _responses(stages, range(2**stages), detail)
        bands = image_of(spectrum_of(detail).unsqueeze(-3), detail.shape[-1], analysis)
        scales.append(bands.movedim(-3, 0))
    return images, scales[::-1]


def reconstruct(lowpass: Tensor, scales: Sequence[Tensor]) -> Tensor:
    """Invert `decompose`."""
    details = []
    for bands in scales:
        _, synthesis = _responses(len(bands).bit_length() - 1, range(len(bands)), bands)
        details.append(_synthesise([(bands.movedim(0, -3), synthesis)], bands.shape[-1]))
    return merge_scales(lowpass, [detail.squeeze(-3) for detail in details])


def _bands_together(detail: Tensor) -> int:
    return 1 if detail.is_cpu else max(1, _GPU_PIXELS // detail.numel())


def map_directions(detail: Tensor, stages: int, change: Callable[[Tensor], Tensor]) -> Tensor:
    """Split a (…, 1, H, W) detail image into directions, change them, and merge.

    `change` gets (…, bands, H, W): one band on the CPU, and on a GPU as many as fit.
    """
    spectrum, width, together = spectrum_of(detail), detail.shape[-1], _bands_together(detail)
    detail = detail.new_empty(()).expand_as(detail)  # frees it; only its shape is still needed

    def changed(first: int) -> tuple[Tensor, Tensor]:
        analysis, synthesis = _responses(stages, range(2**stages)[first:][:together], detail)
        return change(image_of(spectrum, width, analysis)), synthesis

    return _synthesise(map(changed, steps(range(0, 2**stages, together))), width)
