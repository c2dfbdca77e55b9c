"""A pulse-coupled neural network with one neuron for each pixel. `neuron.py` has its equations."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_medfuse.devices import on_all_cores
from napari_medfuse.methods import neuron
from napari_medfuse.methods.blocks import Span, spans
from napari_medfuse.progress import checkpoint

_UPDATES_PER_TASK = 1 << 28  # a small part of a second, so that Cancel is prompt
_PIXELS_TOGETHER = 1 << 16


class Neurons(NamedTuple):
    iterations: int
    alpha_theta: float
    beta: float
    v_theta: float

    @property
    def constants(self) -> tuple[np.float32, np.float32, np.float32]:
        decay = math.exp(-self.alpha_theta)
        return np.float32(decay), np.float32(self.beta), np.float32(self.v_theta)


def count_pulses(stimulus: Tensor, settings: Sequence[Neurons]) -> Tensor:
    """How often each neuron fires under each of the settings, which have equal iterations.

    It takes a float32 (…, H, W) stimulus in 0…1 to float32 (settings, …, H, W).
    """
    count = count_compiled if stimulus.is_cpu else count_with_torch
    return count(stimulus.reshape(-1, *stimulus.shape[-2:]), settings).view(-1, *stimulus.shape)


def count_with_torch(stimulus: Tensor, settings: Sequence[Neurons]) -> Tensor:
    shape = len(settings), *stimulus.shape
    link, threshold = stimulus.new_zeros(2, *shape)
    fired, counts = stimulus.new_zeros(2, *shape, dtype=torch.uint8)
    constants = [  # filled on the device, since an upload would wait for it
        torch.stack([stimulus.new_full((1, 1, 1), float(value)) for value in values])
        for values in zip(*(neurons.constants for neurons in settings), strict=True)
    ]
    for _ in range(settings[0].iterations):
        checkpoint()
        padded = functional.pad(fired, (1, 1, 1, 1))
        vertical = padded[..., :-2, :] + padded[..., 2:, :]
        sides = vertical[..., 1:-1] + padded[..., 1:-1, :-2] + padded[..., 1:-1, 2:]
        corners = vertical[..., :-2] + vertical[..., 2:]
        link, threshold, fires = neuron.update(
            stimulus, link, threshold, fired, sides, corners, *constants
        )
        fired = fires.view(torch.uint8)
        counts += fired
    return counts.float()


def count_compiled(stimulus: Tensor, settings: Sequence[Neurons]) -> Tensor:
    planes, height, width = stimulus.shape
    feed, counts = stimulus.numpy(), np.empty((len(settings), *stimulus.shape), np.float32)
    threads, reach = torch.get_num_threads(), settings[0].iterations
    together = max(1, min(planes // threads, _PIXELS_TOGETHER // (height * width)))
    rows = min(_UPDATES_PER_TASK // (width * reach), math.ceil(height * planes / threads))
    # A pulse travels one row an iteration, so strips that overlap by that much are exact.
    strips = spans(height, max(2 * reach, rows), reach)
    tasks = list(product(range(len(settings)), spans(planes, together), strips))

    def count_strip(task: tuple[int, Span, Span]) -> None:
        index, (group, _, _), (own, read, kept) = task
        strip = np.ascontiguousarray(feed[group, read])
        pulses = neuron.count_pulses(strip, reach, *settings[index].constants)
        counts[index, group, own] = pulses[:, kept]

    with on_all_cores(len(tasks)) as run:
        for _ in run(count_strip, tasks):
            checkpoint()
    return torch.from_numpy(counts)
