"""`q_abf`: Xydeas and Petrović's edge preservation, with the conventions of the field's code."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from napari_medfuse.metrics.windows import sum_strips


def _equal(x: Tensor, y: Tensor | float) -> Tensor:
    """1 or 0, as floats: blending by them is several times faster than `torch.where`."""
    return x.detach().clone().eq_(y)


def _edge_maps(strip: Tensor) -> list[Tensor]:
    padded = strip.float()  # exact for the Sobel responses of 8-bit images, and much faster
    down = torch.add(padded[..., :-2, :] + padded[..., 2:, :], padded[..., 1:-1, :], alpha=2)
    rise = padded[..., :-2, :] - padded[..., 2:, :]
    sobel_x = down[..., 2:] - down[..., :-2]
    sobel_y = torch.add(rise[..., :-2] + rise[..., 2:], rise[..., 1:-1], alpha=2)

    # The tiny term vanishes beside any real edge, and keeps 0/0 and its gradient away.
    strength = (sobel_x * sobel_x).addcmul_(sobel_y, sobel_y).add_(1e-36).sqrt_()
    # atan(y/x), and π/2 where x is 0. torch's atan2 is the faster one.
    angle = _equal(sobel_x, 0).addcmul_(sobel_y, sobel_x.sign()).atan2(sobel_x.abs())

    source, fusion = strength[:, :2], strength[:, 2:]
    ratio = torch.minimum(source, fusion) / torch.maximum(source, fusion)
    # The paper has 1 for equal strengths; every published table has the strength itself.
    ratio = ratio.lerp(fusion, _equal(source, fusion.detach()))
    turn = (angle[:, :2] - angle[:, 2:]).abs()
    kept = (15 * ratio).sub_(7.5).sigmoid_() * (turn * (-44 / math.pi)).add_(4.4).sigmoid_()
    return [kept * source, source]


def edge_preservation(triple: Tensor) -> Tensor:
    """`q_abf`: the share of the sources' Sobel edges that F keeps, weighted by their strength."""
    sums = sum_strips(pad(triple, (1, 1, 1, 1)), 2, _edge_maps)
    kept, offered = sums[:2].sum(0), sums[2:].sum(0)
    return torch.where(offered > 1e-6, 0.9994 * 0.9879 * kept / offered, torch.nan)
