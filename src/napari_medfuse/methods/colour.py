"""Taking colour off before fusing. `pipeline/painting.py` puts it back.

YUV and linear IHS are both invertible matrices whose chroma is zero on grey. Changing luminance
under either one adds the same amount to R, G and B, so they differ only in their luminance
weights, and chroma is simply colour minus luminance. Tensors are (N, channels, H, W) in 0…1.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

Weights = tuple[float, float, float]
IHS: Weights = (1 / 3, 1 / 3, 1 / 3)
NO_MAGNITUDE = 1e-4
"""Well under a grey level, and above the rounding of a transform."""


def luminance(colours: Tensor, weights: Weights) -> Tensor:
    if colours.shape[1] == 1:
        return colours
    red, green, blue = colours.split(1, dim=1)
    # Written about green, so that a grey pixel keeps its exact value.
    return green.add(red - green, alpha=weights[0]).add_(blue - green, alpha=weights[2])


def as_levels(values: Tensor) -> Tensor:
    """From 0…1 to `uint8`."""
    return values.clamp(0, 1).mul_(255).round_().byte()
