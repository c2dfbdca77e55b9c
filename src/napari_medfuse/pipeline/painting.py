"""Putting the sources' colour back on a fused luminance. Chroma is colour minus luminance."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_medfuse.compiled import can_compile, formula, larger, loop, root, smaller, store
from napari_medfuse.methods.colour import as_levels

_CHROMA_KEPT, _TINY, _ZERO, _ONE, _WHITE = map(np.float32, (0.6, 1e-12, 0, 1, 255))


class Source(NamedTuple):
    colours: Tensor
    """(N, 1 or 3, H, W)."""
    luminance: Tensor
    """(N, 1, H, W)."""


def paint(
    fused: Tensor,
    base: Source,
    overlay: Source,
    opacity: Tensor | None,
    mix: tuple[float, float],
    eight_bit: bool,
) -> Tensor:
    """The (N, H, W, 3) result. `mix` is what a method's `colour_mix` gives.

    Where the overlay is absent, the base shows unchanged.
    """
    planes = [fused, torch.ones_like(fused) if opacity is None else opacity]
    for colours, luminance in (base, overlay):
        planes += [*colours.expand(-1, 3, -1, -1).split(1, 1), luminance]
    share, plainness = map(float, mix)
    if not can_compile(fused):
        colours = torch.stack(_painted(planes, share, plainness), 4)[:, 0]
        return as_levels(colours) if eight_bit else colours
    painted = np.empty((len(fused), *fused.shape[2:], 3), np.uint8 if eight_bit else np.float32)
    for number, out in enumerate(painted):
        flat = tuple(plane[number].numpy().ravel() for plane in planes)
        _paint(flat, np.float32(share), np.float32(plainness), out.ravel())
    return torch.from_numpy(painted)


@formula
def _lerp(start: Any, end: Any, share: Any) -> Any:
    return start + (end - start) * share


@formula
def _chroma(source: Any) -> Any:
    """Its three channels, and their strength."""
    red, green, blue = source[0] - source[3], source[1] - source[3], source[2] - source[3]
    return red, green, blue, root(red * red + green * green + blue * blue)


@formula
def _with_chroma(fused: Any, red: Any, green: Any, blue: Any) -> Any:
    """Colour a luminance, keeping hue exactly and at least 60% of the chroma.

    Clipping channels would shift the hue, and fading the chroma alone would hide a hot spot on
    white bone. So the luminance gives way first. Colours that fit the RGB cube don't move.
    """
    peak = larger(larger(larger(red, green), blue), _TINY)
    dip = larger(-smaller(smaller(red, green), blue), _TINY)
    fused = smaller(larger(fused, dip * _CHROMA_KEPT), -peak * _CHROMA_KEPT + _ONE)
    fit = smaller(smaller((-fused + _ONE) / peak, fused / dip), _ONE)
    return fused + red * fit, fused + green * fit, fused + blue * fit


@formula
def _painted(planes: Any, share: Any, plainness: Any) -> Any:
    """Each source's chroma counts by its strength, or with `plainness` by a fixed share."""
    (fused, opacity), base = planes[:2], planes[2:6]
    a, b = _chroma(base), _chroma(planes[6:])
    share = b[3] / (a[3] + b[3] + _TINY) * (_ONE - plainness) + share * plainness
    chroma = _lerp(a[0], b[0], share), _lerp(a[1], b[1], share), _lerp(a[2], b[2], share)
    red, green, blue = _with_chroma(fused, *chroma)
    return (
        _shown(base[0], red, opacity),
        _shown(base[1], green, opacity),
        _shown(base[2], blue, opacity),
    )


@formula
def _shown(base: Any, fused: Any, opacity: Any) -> Any:
    return _lerp(base, smaller(larger(fused, _ZERO), _ONE), opacity)


@formula
def _source_at(planes: Any, at: int) -> Any:
    red, green, blue, luminance = planes
    return red[at], green[at], blue[at], luminance[at]


@loop()
def _paint(planes: Any, share: np.float32, plainness: np.float32, out: np.ndarray) -> None:
    (fused, opacity), base, overlay = planes[:2], planes[2:6], planes[6:]
    for at in range(len(fused)):
        pixel = fused[at], opacity[at], *_source_at(base, at), *_source_at(overlay, at)
        red, green, blue = _painted(pixel, share, plainness)
        if out.itemsize == 1:
            red, green, blue = (
                np.rint(red * _WHITE),
                np.rint(green * _WHITE),
                np.rint(blue * _WHITE),
            )
        store(out, 3 * at, 1, (red, green, blue))
