"""One PCNN neuron's update, and the CPU loop that numba compiles around it."""

from typing import Any

import numpy as np
from numba import njit

from napari_medfuse.compiled import loop

_LINK_DECAY = np.float32(np.exp(-1.0))  # αL = 1; VL = 1 needs no factor
_CORNER_WEIGHT = np.float32(np.sqrt(0.5))
_ONE = np.float32(1)
# Too small to change any pulse, but it keeps the decays out of denormals, which are very slow.
_FLOOR = np.float32(1e-30)
_LANES = 64
_BLOCK = 2048


def update(
    stimulus: Any,
    link: Any,
    threshold: Any,
    fired: Any,
    sides: Any,
    corners: Any,
    decay: Any,
    beta: Any,
    gain: Any,
) -> tuple[Any, Any, Any]:
    """Advance by one iteration, on scalars or tensors: the new link, threshold and pulse.

    `sides` and `corners` count the neighbours that have just fired.
    """
    link = link * _LINK_DECAY + (corners * _CORNER_WEIGHT + (sides + _FLOOR))
    threshold = threshold * decay + (fired * gain + _FLOOR)
    return link, threshold, stimulus * (link * beta + _ONE) > threshold


_update = njit(inline="always")(update)


@loop()
def count_pulses(
    stimulus: np.ndarray, iterations: int, decay: np.float32, beta: np.float32, gain: np.float32
) -> np.ndarray:
    """Count each neuron's pulses, for a float32 (planes, H, W) stimulus.

    All lie on one line, with neurons that never fire between rows and between planes. A block of
    that line runs through all its iterations while it is in the cache. It slides back by a row
    each time, onto neurons whose neighbours are up to date.
    """
    planes, height, width = stimulus.shape
    stride, size = width + 1, planes * (height + 1) * (width + 1)
    slide = (stride // _LANES + 1) * _LANES
    end = slide + (size // _LANES + 1) * _LANES
    feed = np.zeros(end, np.float32)
    for plane, row in np.ndindex(planes, height):
        start = slide + (plane * (height + 1) + row) * stride
        for column in range(width):
            feed[np.uint64(start + column)] = stimulus[plane, row, column]
    link, threshold = np.zeros(end, np.float32), np.zeros(end, np.float32)
    counts = np.zeros(end, np.uint8)
    even, odd = np.zeros(end + slide, np.uint8), np.zeros(end + slide, np.uint8)

    # For each iteration, how far along the line the pulses of the one before it reach so far.
    stirred = np.zeros(iterations + 1, np.int64)

    one, down = np.uint64(1), np.uint64(stride)
    for block in range(slide, end + iterations * slide, _BLOCK):
        for iteration in range(iterations):
            start = block - iteration * slide
            first, last, any_fires = max(start, slide), min(start + _BLOCK, end), False
            before, after = (odd, even) if iteration % 2 else (even, odd)
            is_quiet = stirred[iteration] <= first  # the compiler makes a shorter loop for this
            for index in range(first, last):
                at, own, sides, corners = np.uint64(index), np.uint8(0), np.uint8(0), np.uint8(0)
                if not is_quiet:
                    above, below, own = at - down, at + down, before[at]
                    sides = np.uint8(
                        before[above] + before[below] + before[at - one] + before[at + one]
                    )
                    upper = before[above - one] + before[above + one]
                    corners = np.uint8(upper + before[below - one] + before[below + one])
                link[at], threshold[at], fires = _update(
                    feed[at],
                    link[at],
                    threshold[at],
                    np.float32(own),
                    np.float32(sides),
                    np.float32(corners),
                    decay,
                    beta,
                    gain,
                )
                after[at] = fires
                counts[at] += fires
                any_fires |= fires
            if any_fires:
                stirred[iteration + 1] = last + stride + 1
    return counts[slide : slide + size].reshape(planes, height + 1, stride)[:, :height, :width]
