"""The network of `learned-pyramid`, which weighs each source's Laplacian bands.

A pair is (N, 2, H, W) in 0…1, with sides that are multiples of `STRIDE`. In every tensor the even
channels belong to one source and the odd ones to the other.
"""

from functools import cached_property
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_medfuse.methods.pyramid_features import CHANNELS, features_of
from napari_medfuse.methods.resizing import add_doubled, enlarge, halve

STRIDE = 8
REACH = 72
"""No pixel further off than this affects a result, so tiles with this margin show no seams."""

_MOST_DETAIL = 1.25  # the largest weight of a detail band; that of the low band is 1
_ALIKE = 0.04  # of the sources' sum
_NO_MAGNITUDE = 1e-4  # part of the network: trained weights depend on it


def split(pair: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """The Gaussian levels, and the four Laplacian bands. Both run from fine to coarse."""
    levels = [pair]
    for _ in range(3):
        levels.append(halve(levels[-1]))
    details = [fine - enlarge(coarse) for fine, coarse in pairwise(levels)]
    return levels, [*details, levels[-1]]


def merge(bands: list[Tensor]) -> Tensor:
    image = bands[-1]
    for band in reversed(bands[:-1]):
        image = enlarge(image).add_(band)
    return image


class TwinConv(nn.Module):
    """A convolution that treats both sources alike: swapping them swaps its outputs."""

    def __init__(self, inputs: int, outputs: int, size: int = 3, stride: int = 1) -> None:
        super().__init__()
        self._stride, self._padding = stride, (size - stride + 1) // 2
        self.weight = nn.Parameter(torch.empty(outputs // 2, inputs, size, size))
        self.bias = nn.Parameter(torch.zeros(outputs // 2))
        nn.init.kaiming_uniform_(self.weight, a=1)

    def forward(self, features: Tensor) -> Tensor:
        kernel, bias = self._for_both() if self.weight.requires_grad else self._frozen
        return functional.conv2d(features, kernel, bias, self._stride, self._padding)

    def _for_both(self) -> tuple[Tensor, Tensor]:
        swapped = self.weight.unflatten(1, (-1, 2)).flip(2).flatten(1, 2)
        kernel = torch.stack([self.weight, swapped], 1).flatten(0, 1)
        return kernel.contiguous(memory_format=torch.channels_last), self.bias.repeat_interleave(2)

    @cached_property
    def _frozen(self) -> tuple[Tensor, Tensor]:
        return self._for_both()


class PyramidNetwork(nn.Module):
    """A U-Net at a half, a quarter and an eighth of the image's size."""

    def __init__(self) -> None:
        super().__init__()
        half, quarter, eighth = 16, 32, 48
        self.half_in = nn.ModuleList([TwinConv(CHANNELS, half), TwinConv(half, half)])
        self.quarter_in = nn.ModuleList([TwinConv(half, quarter, 2, 2), TwinConv(quarter, quarter)])
        self.eighth = nn.ModuleList(
            [TwinConv(quarter, eighth, 2, 2), TwinConv(eighth, eighth), TwinConv(eighth, eighth)]
        )
        self.from_eighth = TwinConv(eighth, quarter + 2, 1)
        self.quarter_out = TwinConv(quarter, quarter)
        self.from_quarter = TwinConv(quarter, half + 2, 1)
        self.half_out = TwinConv(half, half)
        self.from_half = TwinConv(half, 10)
        for head in (self.from_eighth, self.from_quarter, self.from_half):
            head.weight.data.mul_(0.3)

    def forward(self, pair: Tensor) -> Tensor:
        """The fusion, (N, 1, H, W) in 0…1."""
        levels, bands = split(pair)
        weights = self.weigh(levels, bands)
        weighted = [band * weight for band, weight in zip(bands, weights, strict=True)]
        fused = merge([band[:, :1] + band[:, 1:] for band in weighted])
        # Sources that agree are averaged, so an image comes back from fusing with itself.
        total = pair[:, :1] + pair[:, 1:]
        fused = (total / 2).lerp(fused, unlikeness(levels))
        return fused.minimum(total).clamp(0, 1)

    def share(self, pair: Tensor) -> Tensor:
        """Of the magnitude that the weighted bands hold at each pixel, the second source's."""
        levels, bands = split(pair)
        weights = self.weigh(levels, bands)
        kept = merge([band.abs() * weight for band, weight in zip(bands, weights, strict=True)])
        kept += _NO_MAGNITUDE
        return (kept[:, 1:] / kept.sum(1, keepdim=True) - 0.5) * unlikeness(levels) + 0.5

    def weigh(self, levels: list[Tensor], bands: list[Tensor]) -> list[Tensor]:
        """A weight for each value of each band."""
        features = features_of(levels, bands)
        skipped = []
        for layers in (self.half_in, self.quarter_in, self.eighth):
            for layer in layers:
                features = layer(features).relu_()
            skipped.append(features)
        scores = []
        for head, layer, skip in (
            (self.from_eighth, self.quarter_out, skipped[1]),
            (self.from_quarter, self.half_out, skipped[0]),
        ):
            score, features = head(features).split([2, skip.shape[1]], 1)
            scores.append(score.float().contiguous())
            features = layer(add_doubled(skip, features)).relu_()
        finest, second = self.from_half(features).float().split([8, 2], 1)
        finest = finest.unflatten(1, (2, 2, 2)).permute(0, 3, 4, 1, 5, 2)
        scores = [finest.reshape(bands[0].shape), second.contiguous(), *scores[::-1]]
        return [*(score.sigmoid() * _MOST_DETAIL for score in scores[:3]), scores[3].sigmoid()]


def unlikeness(levels: list[Tensor]) -> Tensor:
    """0 where the sources agree all around, rising to 1 where they differ: (N, 1, H, W)."""
    difference = halve(halve((levels[1][:, :1] - levels[1][:, 1:]).abs()))
    allowed = _ALIKE * (levels[3][:, :1] + levels[3][:, 1:]) + _NO_MAGNITUDE
    unlike = (difference / allowed).clamp_max(1).square()
    return enlarge(unlike, STRIDE)
