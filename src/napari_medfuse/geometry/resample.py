"""Sampling an image on planes of another grid."""

import math
from threading import Lock
from typing import NamedTuple

import numpy as np

from napari_medfuse.geometry.alignment import FIRST_FACE
from napari_medfuse.lazy import Box, box_shape, contains, within
from napari_medfuse.volume import Volume

_BLUR_REACH = 3.0  # standard deviations
_KNOWN_ENOUGH = 0.25  # low, so that a lone voxel amid NaN keeps its size
_SPARE_VOXELS = 1 << 22
_EARLIER_BLOCKS, _EARLIER_VOXELS = 16, 1 << 24  # kept, since threads take planes out of order


class _Block(NamedTuple):
    """A part of the source, blurred."""

    valid: Box
    channels: list[np.ndarray]
    known: np.ndarray | None
    """The share of each voxel that was not NaN, if any was."""

    @property
    def voxels(self) -> int:
        return sum(channel.size for channel in self.channels)


class Resampler:
    """Interpolates a windowed source linearly. It holds only the part that the planes need."""

    def __init__(self, source: Volume, transform: np.ndarray) -> None:
        """`transform` takes the whole target grid's index to the source's."""
        self._source, self._grid = source, source.grid
        self._dtype = np.result_type(source.data.dtype, np.float32)
        self._channels = source.data.shape[-1] if source.rgb else 1
        # Where the target is coarser, a blur widens each voxel to the target's width at half
        # maximum, so that nothing aliases or falls between two samples.
        step = np.linalg.norm(transform[:, :-1], axis=1)
        self._sigma = np.where(step > 1.001, np.sqrt(np.maximum(step**2 - 1, 0)) / 2.355, 0.0)
        self._blocks: list[_Block] = []
        self._lock = Lock()

    def plane(self, transform: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
        """Float (rows, columns[, channels]), NaN outside the source.

        `transform` is (m, 3), from (row, column, 1) to the source's index.
        """
        from napari_medfuse.geometry.interpolation import on_plane  # numba is slow to load

        needed = self._box_around(transform, shape)
        if needed is None:
            colour = self._source.data.shape[len(self._grid) :]
            return np.full((*shape, *colour), np.nan, self._dtype)
        block, transform = self._block_with(needed), transform.astype(np.float64)
        transform[:, 2] -= [side.start for side in block.valid]
        planes = [on_plane(values, transform, shape) for values in block.channels]
        if block.known is not None:
            known = on_plane(block.known, transform, shape)
            known[known < _KNOWN_ENOUGH] = np.nan
            for plane in planes:
                plane /= known
        return np.stack(planes).transpose(1, 2, 0) if self._source.rgb else planes[0]

    def _box_around(self, transform: np.ndarray, shape: tuple[int, int]) -> Box | None:
        """The voxels that a plane needs, or None if it passes the source by."""
        box = []
        for (down, across, origin), size in zip(transform.tolist(), self._grid, strict=True):
            middle = origin + (down * (shape[0] - 1) + across * (shape[1] - 1)) / 2
            reach = (abs(down) * shape[0] + abs(across) * shape[1]) / 2
            low, high = middle - reach, middle + reach
            if not (high >= FIRST_FACE and low < size + FIRST_FACE):
                return None
            box.append(slice(math.floor(max(low, 0)), math.ceil(min(high, size - 1)) + 1))
        return tuple(box)

    def _block_with(self, needed: Box) -> _Block:
        blocks = self._blocks
        with self._lock:
            if found := next((x for x in reversed(blocks) if contains(x.valid, needed)), None):
                return found
            while len(blocks) > _EARLIER_BLOCKS or sum(x.voxels for x in blocks) > _EARLIER_VOXELS:
                del blocks[0]
            blocks.append(self._read(needed))
            return blocks[-1]

    def _box(self, start: np.ndarray, stop: np.ndarray) -> Box:
        grid = np.array(self._grid)
        start = np.clip(start, 0, grid - 1).astype(int)
        return tuple(
            map(slice, start.tolist(), np.clip(stop, start + 1, grid).astype(int).tolist())
        )

    def _read(self, needed: Box) -> _Block:
        """Read and blur this box of the source, and a little more for the next planes."""
        start, stop = np.array([(side.start, side.stop) for side in needed]).T
        sides, reach = stop - start, np.ceil(_BLUR_REACH * self._sigma)
        # Time is never blurred or crossed by a plane, so it needs nothing to spare.
        spatial = np.arange(len(sides)) >= len(sides) - 3
        most = _SPARE_VOXELS * sides // math.prod(sides)
        spare = np.minimum(most, 2 * reach + sides // 3 + 1) * spatial
        read = self._box(start - spare - reach, stop + spare + reach)
        valid = self._box(start - spare, stop + spare)
        kept = within(read, valid)

        stored = np.asarray(self._source.data[read]).reshape(*box_shape(read), self._channels)
        block, known = stored.astype(self._dtype), None
        if stored.dtype.kind == "f" and not np.isfinite(block).all():
            assert self._source.display.window is not None
            known = self._blurred((~np.isnan(block).any(-1)).astype(self._dtype), kept)
            np.nan_to_num(block, False, 0, *self._source.display.window[::-1])
        channels = [self._blurred(block[..., channel], kept) for channel in range(self._channels)]
        return _Block(valid, channels, known)

    def _blurred(self, values: np.ndarray, kept: Box) -> np.ndarray:
        from napari_medfuse.geometry.blur import gaussian

        for axis, sigma in enumerate(self._sigma):
            values = gaussian(values, axis, sigma, _BLUR_REACH, kept[axis])
        return np.ascontiguousarray(values)
