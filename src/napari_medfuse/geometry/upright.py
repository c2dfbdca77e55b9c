"""An oblique volume on a grid along the world's axes, for viewers that can only show planes."""

import numpy as np
import scipy  # its submodules load on first use, which keeps opening a widget quick

from napari_medfuse.geometry.alignment import FIRST_FACE, index_bounds
from napari_medfuse.lazy import Box, LazyArray, box_shape
from napari_medfuse.volume import Volume

_MARGIN = 0.98


def is_oblique(volume: Volume) -> bool:
    """Whether a slice of the array is no plane of the world. A 2D image's always is."""
    if volume.affine is None or len(volume.grid) < 3:
        return False
    linear = volume.affine[:-1, :-1]
    return bool((linear != np.diag(np.diag(linear))).any())


def _inside(transform: np.ndarray, shape: tuple[int, ...], grid: tuple[int, ...]) -> np.ndarray:
    """Which points of `shape` the transform takes into a voxel of `grid`."""
    mask, indices = np.ones(shape, bool), np.ogrid[tuple(map(slice, shape))]
    for (*steps, origin), size in zip(transform, grid, strict=True):
        moves = (step * index for step, index in zip(steps, indices, strict=True) if step)
        position = sum(moves, origin)
        mask &= (position >= FIRST_FACE) & (position < size + FIRST_FACE)
    return mask


class UprightView(LazyArray):
    """The nearest voxels of `original`, found on demand, with NaN or black around them.

    The grid is just fine enough that the point nearest a voxel's centre lies in that voxel. So
    every voxel shows, however small a lesion is, and the value under the cursor is a real one.
    """

    def __init__(self, original: Volume, most_voxels: float = np.inf) -> None:
        """With `most_voxels`, it is a coarser view of the same box, which may skip voxels."""
        assert original.affine is not None
        self.original = original
        to_index = np.linalg.inv(original.affine)
        rates = np.abs(to_index[:-1, :-1])
        spacing = 1 / rates.max(0)
        tilted = (rates > 0)[(rates > 0).sum(1) > 1].any(0)
        spacing[tilted] *= _MARGIN / (rates @ spacing).max()

        low, high = index_bounds(original.grid, original.affine[:-1])
        grid = np.maximum(1, np.ceil((high - low) / spacing - 1e-6)).astype(int)
        if (excess := np.prod(grid[-3:], dtype=float) / most_voxels) > 1:
            fine, grid[-3:] = grid.copy(), np.ceil(grid[-3:] / excess ** (1 / 3))
            spacing *= fine / grid
        self.affine = np.diag([*spacing, 1.0])
        self.affine[:-1, -1] = (low + high - (grid - 1) * spacing) / 2
        self.transform = (to_index @ self.affine)[:-1]
        dtype = original.data.dtype
        dtype = dtype if original.rgb else np.result_type(dtype, np.float32)
        super().__init__((*grid.tolist(), *original.data.shape[len(grid) :]), dtype)

    def compute(self, box: Box) -> np.ndarray:
        grid, shape = self.original.grid, box_shape(box)[: len(self.transform)]
        transform = self.transform.copy()
        transform[:, -1] = transform @ [*(side.start for side in box[: len(grid)]), 1]
        low, high = index_bounds(shape, transform)
        start = np.clip(np.rint(low), 0, np.array(grid) - 1).astype(int)
        stop = np.clip(np.rint(high) + 1, start + 1, grid).astype(int)
        block = np.asarray(self.original.data[(*map(slice, start, stop), *box[len(grid) :])])
        block = block.astype(self.dtype) if block.dtype == np.float16 else block

        result = np.empty(box_shape(box), self.dtype)
        for channel in np.ndindex(result.shape[len(grid) :]):
            result[(..., *channel)] = scipy.ndimage.affine_transform(
                block[(..., *channel)],
                transform[:, :-1],
                transform[:, -1] - start,
                shape,
                order=0,
                mode="nearest",
            )
        result[~_inside(transform, shape, grid)] = 0 if self.original.rgb else np.nan
        return result
