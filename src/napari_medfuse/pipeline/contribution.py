"""How much of each fused pixel came from each source."""

from typing import Any

import numpy as np
import torch

from napari_medfuse.errors import MedfuseError
from napari_medfuse.methods.method import Method
from napari_medfuse.pipeline.chunks import chunk_size, for_each_chunk
from napari_medfuse.pipeline.fusing import roomy_zeros
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.pipeline.slices import SliceFuser
from napari_medfuse.progress import part
from napari_medfuse.volume import Volume

_BLACK = 0.02  # where both images are darker, there is nothing to share
_BLUE_GREY_ORANGE = (0.1, 0.45, 1), (0.2, 0.2, 0.2), (1, 0.55, 0)


def contribution(pair: Pair, method: Method, options: Any, device: str) -> Volume:
    """The overlay's share of the fused luminance, from 0 (all base) to 1, on the result's grid."""
    if (share_of := method.share) is None:
        raise MedfuseError(f"'{method.name}' has no weights to show. Choose another method.")
    fuser = SliceFuser(pair, method, options, device)
    shares = roomy_zeros(pair.grid, np.float32)

    def trace(numbers: list[int]) -> None:
        sources = fuser.load(numbers)
        (base, overlay), opacity = fuser.luminances(sources), sources.opacity
        if sources.lack_overlay:
            share = torch.zeros_like(sources.base[:, :1])
        else:
            share = fuser.turn.back(share_of(base, overlay, fuser.options)).clamp(0, 1)
            share = share if opacity is None else share * opacity
        brightest = sources.base.amax(1, True).maximum(sources.overlay.amax(1, True))
        share = share.masked_fill(brightest < _BLACK, 0.5)
        for number, image in zip(numbers, share[:, 0].cpu().numpy(), strict=True):
            shares[pair.index(number)] = image

    with fuser.working():
        searched = 0.5 if method.search else 0
        with part(0, searched):
            fuser.search()
        with part(searched, 1, "Tracing the sources"):
            size = chunk_size(pair, fuser.device, method.bytes_per_pixel)
            for_each_chunk(pair, fuser.device, size, trace)
    name = f"Share of {pair.overlay.name} ({method.name})"
    return pair.placed(shares, name).shown(window=(0, 1), colormap=_BLUE_GREY_ORANGE)
