"""Finding the 4×4 blocks that need no work of their own, as most do in an empty background."""

import numpy as np
from numba import njit

from napari_medfuse.compiled import loop

OWN, AS_ABOVE, AS_LEFT = range(3)


@loop()
def find_repeats(image: np.ndarray) -> np.ndarray:
    """For each block of (H, W, C), the neighbour that equals it to two pixels all round, if any.

    A neighbour counts only if the image's border lies alike for both.
    """
    (height, width, channels), values = image.shape, image.ravel()
    repeats, pitch = np.full((-(-height // 4), -(-width // 4)), OWN, np.uint8), width * channels
    for row, column in np.ndindex(repeats.shape):
        top, bottom = max(0, 4 * row - 2), min(height, 4 * row + 6)
        left, right = max(0, 4 * column - 2), min(width, 4 * column + 6)
        window = top * pitch + left * channels, bottom - top, (right - left) * channels, pitch
        if row > 1 and bottom - top == 8 and _equals_earlier(values, window, 4 * pitch):
            repeats[row, column] = AS_ABOVE
        elif column > 1 and right - left == 8 and _equals_earlier(values, window, 4 * channels):
            repeats[row, column] = AS_LEFT
    return repeats


@njit(inline="always")
def _equals_earlier(values: np.ndarray, window: tuple[int, int, int, int], back: int) -> bool:
    (start, rows, size, pitch), differs = window, False
    for line in range(start, start + rows * pitch, pitch):
        if not differs:
            for at in range(line, line + size):
                differs |= values[np.uint64(at)] != values[np.uint64(at - back)]
    return not differs


@loop()
def fill_repeats(pooled: np.ndarray, repeats: np.ndarray) -> None:
    """Copy each repeat from its neighbour, in a result of half the size."""
    for row, column in np.ndindex(pooled.shape[:2]):
        repeat = repeats[row // 2, column // 2]
        if repeat != OWN:
            source = pooled[row - 2, column] if repeat == AS_ABOVE else pooled[row, column - 2]
            for channel in range(len(source)):
                pooled[row, column, channel] = source[channel]
