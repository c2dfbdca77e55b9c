"""A base and an overlay, seen as matching stacks of slices on the result's grid."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from napari_medfuse.display import Display, Picture
from napari_medfuse.errors import MedfuseError
from napari_medfuse.geometry.alignment import Align, Alignment, align
from napari_medfuse.lazy import ReadAhead
from napari_medfuse.progress import row_blocks
from napari_medfuse.volume import Origin, Volume, check_size

Plane = Sequence[int] | str
Values = Callable[[slice], np.ndarray]
"""Gives these rows of a slice, in the image's own units."""

PLANES = {"axial": (-2, -1), "coronal": (-3, -1), "sagittal": (-3, -2)}
_THICK = 1.5  # times the next coarsest spacing


def ready(volume: Volume) -> Volume:
    """With a definite window, and fit to be read slice by slice."""
    volume = volume.windowed()
    is_lazy = not isinstance(volume.data, np.ndarray | ReadAhead)
    return replace(volume, data=ReadAhead(volume.data)) if is_lazy else volume


def _acquired_plane(alignment: Alignment, base: Volume) -> Sequence[int]:
    """The plane of a scan's slices, where they are thick or single; else the axial one."""
    if not base.millimetres or alignment.affine is None or len(base.grid) < 3:
        return -2, -1
    spacing = np.linalg.norm(alignment.affine[-4:-1, -4:-1], axis=0)
    spacing[np.equal(base.grid[-3:], 1)] = np.inf
    _, middle, across = np.argsort(spacing).tolist()
    if spacing[across] <= _THICK * spacing[middle]:
        across = int(np.argmax(abs(alignment.affine[-4, -4:-1]) / spacing))
    return [axis - 3 for axis in range(3) if axis != across]


class Pair:
    def __init__(
        self,
        base: Volume,
        overlay: Volume,
        plane: Plane | None = None,
        how: Align | np.ndarray = "auto",
    ) -> None:
        """`plane` names the two axes of the result that a slice spans."""
        self.alignment = align(base, overlay, how)
        self.grid = self.alignment.grid
        plane = _acquired_plane(self.alignment, base) if plane is None else plane
        plane = np.ravel(
            PLANES.get(plane.lower(), ()) if isinstance(plane, str) else plane
        ).tolist()
        axes = range(len(self.grid))
        self.plane = tuple(
            sorted({axes[int(axis)] for axis in plane if axis in range(-len(axes), len(axes))})
        )
        if len(self.plane) != 2 or len(plane) != 2:
            raise MedfuseError(
                f"That plane doesn't fit '{base.name}'. Give two different axes from 0 to "
                f"{axes[-1]}, or for a volume one of {', '.join(PLANES)}."
            )
        self.slice_shape = self.grid[self.plane[0]], self.grid[self.plane[1]]
        self.stack_axes = [axis for axis in axes if axis not in self.plane]
        self.stack_shape = tuple(self.grid[axis] for axis in self.stack_axes)
        self.slices = math.prod(self.stack_shape)
        check_size(base.name, self.slice_shape, self.slices)
        check_size(overlay.name, overlay.grid[-2:], math.prod(overlay.grid[:-2]))
        self.given = base.windowed(), overlay.windowed()
        self.base, self.overlay = map(ready, self.given)
        if self.alignment.transform is not None:
            from napari_medfuse.geometry.resample import Resampler

            self._resampler = Resampler(self.overlay, self.alignment.transform)

    def index(self, number: int) -> tuple[Any, ...]:
        """What picks a slice out of an array on the result's grid."""
        place = iter(np.unravel_index(number, self.stack_shape))
        return tuple(
            slice(None) if axis in self.plane else int(next(place))
            for axis in range(len(self.grid))
        )

    def position(self, number: int, row: int, column: int) -> tuple[int, ...]:
        """The index on the result's grid of a slice's pixel."""
        within = iter((row, column))
        return tuple(next(within) if isinstance(at, slice) else at for at in self.index(number))

    def number_at(self, index: Sequence[float]) -> int:
        """The slice nearest a point on the result's grid."""
        place = [round(index[axis]) for axis in self.stack_axes]
        return int(np.ravel_multi_index(place, self.stack_shape, mode="clip")) if place else 0

    def shown_as(self, base: Display, overlay: Display) -> Self:
        """The same pair with other displays. It shares what has been read, so also the thread."""
        pair, displays = copy.copy(self), (base, overlay)
        pair.base, pair.overlay, *given = (
            replace(volume, display=display)
            for volume, display in zip(
                (self.base, self.overlay, *self.given), displays * 2, strict=True
            )
        )
        pair.given = given[0], given[1]
        return pair

    @property
    def result_layout(self) -> tuple[tuple[int, ...], type]:
        """A fusion's shape, with a channel axis even if it is grey, and its type."""
        in_colour = self.base.has_colour or self.overlay.has_colour
        eight_bit = in_colour or self.base.data.dtype == self.overlay.data.dtype == np.uint8
        return (*self.grid, 3 if in_colour else 1), np.uint8 if eight_bit else np.float32

    def placed(self, data: Any, name: str) -> Volume:
        """Data on the result's grid, lying where the base does."""
        base = self.base
        return Volume(
            data,
            name=name,
            rgb=len(data.shape) > len(self.grid),
            affine=self.alignment.affine,
            millimetres=base.millimetres,
            adrift=base.adrift,
            frame_of_reference=base.frame_of_reference,
            origin=Origin(base.origin.files | self.overlay.origin.files, base.origin.dicom_header),
        )

    def picture(self, volume: Volume, number: int) -> Picture:
        """A slice of a `ready` volume that lies on the result's grid, or on its last axes."""
        return self.render(volume, self.values(volume, number))

    def base_picture(self, number: int) -> Picture:
        return self.picture(self.base, number)

    def overlay_picture(self, number: int) -> Picture:
        return self.render(self.overlay, self.overlay_values(number))

    def values(self, volume: Volume, number: int) -> Values:
        values = volume.data[self.index(number)[-len(volume.grid) :]]
        if self.plane[0] < len(self.grid) - len(volume.grid):  # the slice cuts across its repeats
            values = np.broadcast_to(
                values, self.slice_shape + volume.data.shape[len(volume.grid) :]
            )
        return lambda rows: values[rows]

    def overlay_values(self, number: int) -> Values:
        transform = self.alignment.transform
        if transform is None:
            return self.values(self.overlay, number)
        corner = self.position(number, 0, 0)
        on_plane = np.column_stack([transform[:, self.plane], transform @ [*corner, 1]])

        def sample_rows(rows: slice) -> np.ndarray:
            moved = on_plane @ [[1, 0, rows.start], [0, 1, 0], [0, 0, 1]]
            return self._resampler.plane(moved, (rows.stop - rows.start, self.slice_shape[1]))

        return sample_rows

    def render(self, volume: Volume, values_of: Values) -> Picture:
        if (rows := next(row_blocks(*self.slice_shape))).stop == self.slice_shape[0]:
            return volume.display.render(values_of(rows))  # one block needs no copying
        colours = np.empty((3 if volume.has_colour else 1, *self.slice_shape), np.float32)
        colours, opacity = colours.transpose(1, 2, 0), None  # planar, as the tensors will be
        for rows in row_blocks(*self.slice_shape):
            colours[rows], block_opacity = volume.display.render(values_of(rows))
            if block_opacity is not None:
                if opacity is None:
                    opacity = np.ones((*self.slice_shape, 1), np.float32)
                opacity[rows] = block_opacity
        return Picture(colours, opacity)
