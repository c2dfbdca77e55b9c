"""Fusing in the NSCT domain. A rule takes a band of both sources, (2, …, H, W), to (…, H, W)."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from napari_medfuse.methods import nsct
from napari_medfuse.methods.blocks import in_tiles
from napari_medfuse.methods.colour import NO_MAGNITUDE
from napari_medfuse.methods.pcnn import Neurons, count_pulses
from napari_medfuse.progress import steps

Rule = Callable[[Tensor], Tensor]


def fuse_bands(
    base: Tensor, overlay: Tensor, levels: Sequence[int], low_rule: Rule, high_rule: Rule
) -> Tensor:
    """Decompose, apply the rules and reconstruct, a band at a time to keep memory flat."""
    lowpass, fused = in_tiles(lambda *pair: torch.stack(pair), base, overlay), []
    for step, stages in enumerate(steps(levels[::-1])):
        lowpass, *details = nsct.split_scale(lowpass, step)
        fused.append(nsct.map_directions(details.pop(), stages, high_rule))
    return nsct.merge_scales(low_rule(lowpass), fused[::-1])


def overlay_share(
    base: Tensor, overlay: Tensor, levels: Sequence[int], low_rule: Rule, high_rule: Rule
) -> Tensor:
    """Of the magnitude that the rules keep at each pixel, over all bands, the overlay's share."""
    kept = base.new_full((2, *base.shape), NO_MAGNITUDE)

    def count(pair: Tensor, fused: Tensor, total: Tensor) -> Tensor:
        # Every rule mixes the two. Where they are equal, it is owed to both alike.
        weight = ((fused - pair[0]) / (pair[1] - pair[0])).nan_to_num_(0.5).clamp_(0, 1)
        total += (pair.abs() * torch.stack([1 - weight, weight])).sum(-3, keepdim=True)
        return fused

    def counted(rule: Rule, pair: Tensor) -> Tensor:
        return in_tiles(count, pair, rule(pair), kept)

    fuse_bands(base, overlay, levels, partial(counted, low_rule), partial(counted, high_rule))
    return kept[1] / kept.sum(0)


def _pick(pair: Tensor, overlay_lead: Tensor) -> Tensor:
    """The overlay's coefficient where it leads, else the base's. Faster than `torch.where`."""
    return pair[0].lerp(pair[1], overlay_lead.sign_().relu_())


def mean(pair: Tensor) -> Tensor:
    return in_tiles(lambda tile: tile[0].lerp(tile[1], 0.5), pair)


def larger(pair: Tensor) -> Tensor:
    return in_tiles(lambda tile: _pick(tile, tile[1].abs().sub_(tile[0].abs())), pair)


def more_energy(pair: Tensor) -> Tensor:
    """The source with the larger sum of squares over 3×3 pixels. Takes (2, N, 1, H, W)."""

    def pick(tile: Tensor) -> Tensor:
        lead = functional.pad(tile[1].square() - tile[0].square(), (1, 1, 1, 1))
        lead = lead[..., :-2, :] + lead[..., 1:-1, :] + lead[..., 2:, :]
        return _pick(tile, lead[..., :-2] + lead[..., 1:-1] + lead[..., 2:])

    return in_tiles(pick, pair, reach=1)


def peak_of(pair: Tensor) -> Tensor:
    """The largest magnitude in either source, for each band and slice: (…, 1, 1)."""
    highest, lowest = pair.amax((-2, -1), keepdim=True), pair.amin((-2, -1), keepdim=True)
    return highest.maximum(-lowest).amax(0).clamp_min_(1e-20)


def more_pulses(pair: Tensor, neurons: Neurons) -> Tensor:
    """The source whose neuron fires more often; in a tie, the larger magnitude."""
    peak = peak_of(pair)
    # A pulse travels one pixel an iteration.
    return in_tiles(
        lambda tile: by_stimulus(tile, tile.abs().div_(peak), [neurons])[0],
        pair,
        reach=neurons.iterations,
    )


def by_stimulus(pair: Tensor, stimulus: Tensor, settings: Sequence[Neurons]) -> Tensor:
    """`more_pulses` under each of the settings, stacked, given the magnitudes over their peak."""
    of_base, of_overlay = count_pulses(stimulus, settings).unbind(1)
    # Stimuli differ by at most 1, so they decide only between equal counts.
    return _pick(pair, torch.add(stimulus[1] - stimulus[0], of_overlay.sub_(of_base), alpha=2))
