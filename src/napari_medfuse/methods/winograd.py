"""A 5×5 convolution, a ReLU and 2×2 pooling on the CPU, by Winograd's F(4×4, 5×5).

A block of 8×8 inputs gives 4×4 outputs for 64 products a pair of channels, instead of 400. Blocks
and kernels are taken to eight points along each axis, multiplied there, and taken back.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from numba import njit
from torch import Tensor

from napari_medfuse.compiled import loop
from napari_medfuse.methods.blocks import spans
from napari_medfuse.methods.products import multiply
from napari_medfuse.methods.repeats import OWN, fill_repeats, find_repeats

Runs = tuple[np.ndarray, int, int]
"""Flat values, where the first run starts, and the step from one run to the next."""
Sink = tuple[np.ndarray, ...]
"""The pooled image, the bias and the two rims."""

# These two keep the kernels, the blocks and their products in the cache.
_OUTPUTS_TOGETHER = 64
_INPUTS_TOGETHER = 1 << 14  # blocks times their channels
_BLOCKS_MULTIPLE = 16  # oneDNN compiles anew for each size

_compiled = loop("contract", "nnan", "nsz")


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial at the seven points that round least, and at infinity."""
    points = 0, 1, -1, 2, -2, 0.5, -0.5
    return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])


_OF_KERNEL = np.kron(_powers(5), _powers(5))
_OF_INPUT = np.linalg.inv(_powers(8)).T.astype(np.float32, order="C")
_OF_OUTPUT = _powers(4).T.astype(np.float32, order="C")


def prepare(taps: np.ndarray, widening: np.ndarray) -> np.ndarray:
    """The kernels that a (25, 18) matrix makes of two 3×3 ones, given as (9, inputs, 2, outputs).

    With one input there is too little for the points to save, so they stay as 25 taps.
    """
    matrix = _OF_KERNEL @ widening if taps.shape[1] > 1 else widening
    return _weigh(matrix.astype(np.float32), np.ascontiguousarray(taps))


def convolve_and_pool(
    image: Tensor, kernels: np.ndarray, bias: Tensor, rims: Sequence[Tensor]
) -> Tensor:
    """Take a float32 (H, W, inputs) image amid zeros to (H/2, W/2, outputs).

    Before the ReLU, the first and last rows lose `rims[0]`, which is (W, 2, outputs), and the first
    and last columns lose `rims[1]`.
    """
    values, (height, width, inputs) = image.contiguous().numpy(), image.shape
    pooled = np.empty((height // 2, width // 2, len(bias)), np.float32)
    sink = pooled, bias.numpy(), *(rim.contiguous().numpy() for rim in rims)
    repeats = find_repeats(values)
    corners = np.ascontiguousarray(4 * np.argwhere(repeats == OWN))
    if inputs == 1:
        _pool_directly(np.pad(values[..., 0], (2, 4)), kernels.ravel(), corners, sink)
    else:
        most = _INPUTS_TOGETHER // inputs
        for some, _, _ in spans(len(corners), most, multiple=_BLOCKS_MULTIPLE):
            count = len(corners[some])
            blocks = image.new_empty(count + -count % _BLOCKS_MULTIPLE, 64 * inputs)
            blocks[count:] = 0
            _to_points(inputs)(values, corners[some], blocks.numpy().ravel())
            for index, matrices in enumerate(torch.from_numpy(kernels)):
                products = multiply(blocks, matrices).numpy().ravel()
                _pool_from_points(products, corners[some], index * _OUTPUTS_TOGETHER, sink)
    fill_repeats(pooled, repeats)
    return torch.from_numpy(pooled)


@_compiled
def _weigh(matrix: np.ndarray, taps: np.ndarray) -> np.ndarray:
    (_, inputs, _, outputs), size = taps.shape, _OUTPUTS_TOGETHER
    kernels = np.empty((outputs // size, len(matrix), inputs, size), np.float32)
    near = np.empty(18 * size, np.float32)
    for group, channel in np.ndindex(outputs // size, inputs):
        for tap in range(18):
            line = taps[tap % 9, channel, tap // 9, group * size :]
            for at in range(size):
                near[tap * size + at] = line[at]
        for point in range(len(matrix)):
            for at in range(size):
                blurred = sharp = np.float32(0)
                for tap in range(9):
                    blurred += matrix[point, tap] * near[tap * size + at]
                    sharp += matrix[point, tap + 9] * near[(tap + 9) * size + at]
                kernels[group, point, channel, at] = blurred + sharp
    return kernels


@njit(inline="always")
def _four(values: np.ndarray, at: int, step: int) -> tuple[np.float32, ...]:
    first, second = values[np.uint64(at)], values[np.uint64(at + step)]
    return first, second, values[np.uint64(at + 2 * step)], values[np.uint64(at + 3 * step)]


@njit(inline="always")
def _mix(matrix: np.ndarray, runs: Runs, mixes: Runs, size: int) -> None:
    """Multiply eight runs of `size` values by a matrix."""
    (values, start, step), (out, out_start, out_step) = runs, mixes
    for index in range(size):
        column = _four(values, start + index, step) + _four(values, start + index + 4 * step, step)
        for row in range(len(matrix)):
            total = np.float32(0)
            for run in range(8):
                total += matrix[row, run] * column[run]
            out[np.uint64(out_start + row * out_step + index)] = total


@cache
def _to_points(channels: int) -> Callable[..., None]:
    """Compiled for each number of channels, since constant strides make it three times as fast."""
    run = 8 * channels

    def to_points(image: np.ndarray, corners: np.ndarray, blocks: np.ndarray) -> None:
        (height, width, _), values = image.shape, image.ravel()
        padded, down = np.empty(8 * run, np.float32), np.empty(8 * run, np.float32)
        for block in range(len(corners)):
            top, left = corners[block, 0] - 2, corners[block, 1] - 2
            runs = values, (top * width + left) * channels, width * channels
            if min(top, left) < 0 or top + 8 > height or left + 8 > width:
                padded[:] = 0
                for row in range(max(0, -top), min(8, height - top)):
                    line = runs[1] + row * runs[2]
                    for at in range(max(0, -left) * channels, min(8, width - left) * channels):
                        padded[np.uint64(row * run + at)] = values[np.uint64(line + at)]
                runs = padded, 0, run
            _mix(_OF_INPUT, runs, (down, 0, run), run)
            for at in range(0, 8 * run, run):
                out = blocks, block * 8 * run + at, channels
                _mix(_OF_INPUT, (down, at, channels), out, channels)

    to_points.__qualname__ += str(channels)  # or the two would share a name in numba's cache
    return _compiled(to_points)


@_compiled
def _pool_from_points(blocks: np.ndarray, corners: np.ndarray, first: int, sink: Sink) -> None:
    """The blocks hold the output channels from `first` on."""
    size, run = _OUTPUTS_TOGETHER, 8 * _OUTPUTS_TOGETHER
    down, pixels = np.empty(4 * run, np.float32), np.empty(16 * size, np.float32)
    for block in range(len(corners)):
        _mix(_OF_OUTPUT, (blocks, block * 8 * run, run), (down, 0, run), run)
        for row in range(4):
            _mix(_OF_OUTPUT, (down, row * run, size), (pixels, row * 4 * size, size), size)
        _pool(pixels, corners[block, 0], corners[block, 1], first, sink)


@_compiled
def _pool_directly(padded: np.ndarray, taps: np.ndarray, corners: np.ndarray, sink: Sink) -> None:
    size = _OUTPUTS_TOGETHER
    pixels = np.empty(16 * size, np.float32)
    for block in range(len(corners)):
        for pixel in range(16):
            top, left = corners[block, 0] + pixel // 4, corners[block, 1] + pixel % 4
            for channel in range(size):
                total = np.float32(0)
                for row in range(5):
                    across = np.float32(0)  # five short sums run side by side
                    for column in range(5):
                        value = padded[np.uint64(top + row), np.uint64(left + column)]
                        across += value * taps[(5 * row + column) * size + channel]
                    total += across
                pixels[pixel * size + channel] = total
        _pool(pixels, corners[block, 0], corners[block, 1], 0, sink)


@njit(inline="always")
def _pool(pixels: np.ndarray, top: int, left: int, first: int, sink: Sink) -> None:
    """Offset and rectify a block's 4×4 pixels, and write the mean of each 2×2."""
    (pooled, bias, on_rows, on_columns), size = sink, _OUTPUTS_TOGETHER
    bottom, right = 2 * pooled.shape[0] - 1, 2 * pooled.shape[1] - 1
    for row in range(top, min(top + 4, bottom + 1)):
        for column in range(left, min(left + 4, right + 1)):
            start = (4 * (row - top) + column - left) * size
            if row == 0 or row == bottom:
                for at in range(size):
                    pixels[start + at] -= on_rows[column, min(row, 1), first + at]
            if column == 0 or column == right:
                for at in range(size):
                    pixels[start + at] -= on_columns[row, min(column, 1), first + at]
            if row % 2 and column % 2:
                for at in range(size):
                    total, channel = np.float32(0), np.uint64(first + at)
                    for back in (0, size, 4 * size, 5 * size):
                        value = pixels[np.uint64(start - back + at)] + bias[channel]
                        total += max(value, np.float32(0))
                    pooled[row // 2, column // 2, channel] = total * np.float32(0.25)
