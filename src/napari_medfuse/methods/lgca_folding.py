"""An LGCA stage as one 5×5 convolution, which is the fastest way for one image on a CPU.

Once an image's gates are known, the 3×3 convolution, the Gaussian and the 1×1 convolution are one
linear filter. Only the border differs: the Gaussian sees zeros beyond the 3×3 convolution's
result, where the single filter sees that result continued. That part is the *rim*.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_medfuse.methods import winograd
from napari_medfuse.methods.lgca_features import GAUSSIAN
from napari_medfuse.methods.products import multiply

_ALONG = [np.transpose([np.convolve(tap, x) for tap in np.eye(3)]) for x in (GAUSSIAN, (0, 1, 0))]
_WIDENING = np.hstack([np.kron(matrix, matrix) for matrix in _ALONG])
"""From the 9 taps that are blurred and the 9 that are not, to the 25 of the one filter."""


def folded_stage(
    kernel: Tensor, bias: Tensor, mixes: list[Tensor], offset: Tensor
) -> Callable[[Tensor], Tensor]:
    """The whole stage, for (1, inputs, H, W) tiles.

    `mixes` are the (1, C, C) matrices for the convolution's blurred and sharp results.
    """
    inputs, both = kernel.shape[1], torch.cat(mixes, 1)
    taps = multiply(kernel.permute(2, 3, 1, 0).flatten(0, 2), both.mT).view(9, inputs, 2, -1)
    kernels = winograd.prepare(taps.numpy(), _WIDENING)
    blurred_bias, sharp_bias = (both[0] @ bias).chunk(2)
    offset, blurred = offset + blurred_bias + sharp_bias, taps[:, :, 0].unflatten(0, (3, 3))
    # The last taps face the first edge.
    facing = [torch.stack([x[2], x[0]]).flatten(1, 2) for x in (blurred, blurred.transpose(0, 1))]

    def pool(tile: Tensor) -> Tensor:
        image = tile[0].permute(1, 2, 0).float()
        edges = image[:: len(image) - 1].transpose(0, 1), image[:, :: image.shape[1] - 1]
        rims = [_rim(*each, blurred_bias) for each in zip(edges, facing, strict=True)]
        return winograd.convolve_and_pool(image, kernels, offset, rims)[None].permute(0, 3, 1, 2)

    return pool


def _rim(edges: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
    """From opposite (length, 2, inputs) edges, and the (2, 3·inputs, C) taps that face them."""
    neighbours = functional.pad(edges, (0, 0, 0, 0, 2, 2)).unfold(0, 3, 1).mT.flatten(1)
    beyond = multiply(neighbours, taps, bias.repeat(2)).unflatten(1, (2, -1))
    beyond[:: len(beyond) - 1] /= 2  # a corner lies beyond two edges
    side, middle, _ = GAUSSIAN
    return ((beyond[:-2] + beyond[2:]) * side**2).add_(beyond[1:-1], alpha=side * middle)
