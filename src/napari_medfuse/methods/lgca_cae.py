"""`lgca-cae`: blend the sources' encodings by their activity, and decode."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic.dataclasses import dataclass

from napari_medfuse.devices import has_fast_bfloat16
from napari_medfuse.display import BT601
from napari_medfuse.methods.method import OPTIONS_CONFIG, Method
from napari_medfuse.methods.weight_files import SHIPPED, Metadata, Network, WeightsFile
from napari_medfuse.progress import part, steps

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from napari_medfuse.methods.lgca_network import LgcaAutoencoder

WEIGHTS = SHIPPED / "lgca-cae.safetensors"
_MOST_PIXELS_IN_FLOAT32 = 1 << 23  # beyond it, auto stores features in float16, to halve the memory


@dataclass(frozen=True, config=OPTIONS_CONFIG)
class LgcaCaeOptions:
    restore_detail: bool = True
    """Add back the fine detail that the autoencoder loses. Off is the paper's rule."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """auto is float32, but holds a huge image's features in float16. bfloat16, on a CPU that has
    it, moves most pixels by under 3 grey levels, and a rare one by about 8."""
    weights: WeightsFile = None
    """Weights that you trained: their name or their file. The default is the shipped ones."""


def _build(metadata: Metadata) -> LgcaAutoencoder:
    from napari_medfuse.methods.lgca_network import LgcaAutoencoder

    return LgcaAutoencoder(metadata.get("pooling", "lgca"))


NETWORK = Network("lgca-cae", WEIGHTS, _build)


def _dtypes(images: Tensor, options: LgcaCaeOptions) -> tuple[torch.dtype, torch.dtype]:
    """To work in, and to store features in."""
    import torch

    if options.precision == "bfloat16" and has_fast_bfloat16(images.device):
        return torch.bfloat16, torch.bfloat16
    is_huge = options.precision != "float32" and images[0].numel() > _MOST_PIXELS_IN_FLOAT32
    return torch.float32, torch.float16 if is_huge else torch.float32


def _encode(
    base: Tensor, overlay: Tensor, options: LgcaCaeOptions
) -> tuple[list[Tensor], list[Tensor], Tensor]:
    """The padded sources, their encodings, and the overlay's share of each encoded position."""
    import torch
    from torch.nn import functional

    from napari_medfuse.methods.blocks import padded
    from napari_medfuse.methods.lgca_network import STRIDE

    network = NETWORK.load(options.weights, base.device)
    sources = [padded(base, STRIDE), padded(overlay, STRIDE)]
    encodings = [network.encode(source, *_dtypes(base, options)) for source in steps(sources)]
    # The encodings come from a ReLU, so their sum is their l1 norm.
    of_base, of_overlay = (
        functional.avg_pool2d(encoding.sum(1, True, dtype=torch.float32), 3, 1, 1) + 1e-12
        for encoding in encodings
    )
    return sources, encodings, of_overlay / (of_base + of_overlay)


def _enlarged(share: Tensor, like: Tensor) -> Tensor:
    from torch.nn import functional

    return functional.interpolate(share, like.shape[-2:], mode="bilinear")


def lgca_cae(base: Tensor, overlay: Tensor, options: LgcaCaeOptions) -> Tensor:
    """Fuse two luminance batches. Each region is a weighted mean, led by the busier source."""
    import torch

    from napari_medfuse.methods.lgca_features import Features
    from napari_medfuse.methods.lgca_network import STRIDE, can_fold
    from napari_medfuse.threads import for_each_tile

    dtype, _ = _dtypes(base, options)
    # In bfloat16, batching would move the rounding.
    if len(base) > 1 and (can_fold(base) or dtype == torch.bfloat16):
        pairs = list(zip(base.split(1), overlay.split(1), strict=True))
        return torch.cat([lgca_cae(*pair, options) for pair in steps(pairs)])
    network = NETWORK.load(options.weights, base.device)
    with part(0, 0.8):
        sources, encodings, share = _encode(base, overlay, options)
    fused = _enlarged(share, sources[0])  # each tile's result replaces its weights

    def decode(tile: tuple[slice, slice]) -> None:
        pixels = np.s_[:, :, *(slice(STRIDE * x.start, STRIDE * x.stop) for x in tile)]
        of_base, of_overlay = (network.widen(x[:, :, *tile].to(dtype)) for x in encodings)
        blend = of_base.float().lerp(of_overlay.float(), share[:, 0, *tile, None])
        decoded = network.finish(blend.to(dtype))
        if options.restore_detail:
            lost = sources[0][pixels] - network.finish(of_base)
            decoded += lost.lerp_(sources[1][pixels] - network.finish(of_overlay), fused[pixels])
        fused[pixels] = decoded

    with part(0.8, 1):
        for_each_tile(decode, Features.of(encodings[0]).tiles(), fused, steps)
    return fused[..., : base.shape[-2], : base.shape[-1]]


def overlay_share(base: Tensor, overlay: Tensor, options: LgcaCaeOptions) -> Tensor:
    """The weight of the overlay's encoding, enlarged to the image."""
    sources, _, share = _encode(base, overlay, options)
    return _enlarged(share, sources[0])[..., : base.shape[-2], : base.shape[-1]]


METHOD = Method(
    name="lgca-cae",
    summary="Autoencoder with Laplacian–Gaussian attention pooling. Smooth, with no ringing.",
    fuse=lgca_cae,
    options=LgcaCaeOptions,
    luminance=BT601,
    bytes_per_pixel=200,
    weights=WEIGHTS,
    share=overlay_share,
)
