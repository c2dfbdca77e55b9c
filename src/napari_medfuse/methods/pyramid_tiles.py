"""Running `learned-pyramid`'s network on images of any size, in tiles that show no seams."""

from collections.abc import Callable

import torch
from torch import Tensor

from napari_medfuse.methods.blocks import padded, spans, stitched
from napari_medfuse.methods.pyramid_network import REACH, STRIDE
from napari_medfuse.progress import steps

_CPU_SIDE, _GPU_SIDE = 640, 4096


def in_tiles(network: Callable[[Tensor], Tensor], base: Tensor, overlay: Tensor) -> Tensor:
    """Two (N, 1, H, W) batches to one."""
    longest = _CPU_SIDE if base.is_cpu else _GPU_SIDE
    down, across = (spans(size, longest, REACH, STRIDE) for size in base.shape[-2:])

    def fuse(*pair: Tensor) -> list[Tensor]:
        return [network(padded(torch.cat(pair, 1), STRIDE))]

    return stitched(fuse, (base, overlay), down, across, steps)[0]
