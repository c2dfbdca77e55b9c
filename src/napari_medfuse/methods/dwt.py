"""`dwt`: the larger wavelet coefficient in each detail band, and the mean of the approximations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Literal

from annotated_types import Interval
from pydantic.dataclasses import dataclass

from napari_medfuse.methods.colour import IHS, NO_MAGNITUDE
from napari_medfuse.methods.method import OPTIONS_CONFIG, Method
from napari_medfuse.progress import steps

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, config=OPTIONS_CONFIG)
class DwtOptions:
    wavelet: Literal["haar", "db2", "db4", "sym4", "coif1", "bior2.2", "bior4.4"] = "db2"
    """The wavelet, by its name in PyWavelets."""
    levels: Annotated[int, Interval(ge=1, le=8)] = 4
    """How many times the image is halved."""


def _parts(base: Tensor, overlay: Tensor, options: DwtOptions) -> Tensor:
    """What the base and the overlay each give to the result, (2, N, 1, H, W)."""
    import torch

    from napari_medfuse.methods import wavelets

    low, levels = torch.stack([base, overlay]), []
    for _ in steps(range(options.levels)):
        bands = wavelets.split(low, options.wavelet)
        levels.append((bands, low.shape[-2:]))
        low = bands[0, 0].clone()
        of_base, of_overlay = bands.unbind(2)
        overlay_wins = (of_overlay.abs() - of_base.abs()).sign_().relu_()
        overlay_wins.masked_fill_(of_base == of_overlay, 0.5)
        of_overlay *= overlay_wins
        of_base *= 1 - overlay_wins
    low /= 2
    for bands, shape in reversed(levels):
        bands[0, 0] = low
        low = wavelets.merge(bands, options.wavelet, shape)
    return low


def dwt(base: Tensor, overlay: Tensor, options: DwtOptions) -> Tensor:
    """Fuse two luminance batches. Strong edges ring, and a large area keeps half its contrast."""
    return _parts(base, overlay, options).sum(0)


def overlay_share(base: Tensor, overlay: Tensor, options: DwtOptions) -> Tensor:
    of_base, of_overlay = _parts(base, overlay, options).abs()
    return (of_overlay + NO_MAGNITUDE) / (of_base + of_overlay + 2 * NO_MAGNITUDE)


METHOD = Method(
    name="dwt",
    summary="Baseline: wavelet bands, keeping the larger coefficient.",
    fuse=dwt,
    options=DwtOptions,
    luminance=IHS,
    bytes_per_pixel=100,
    share=overlay_share,
)
