"""The layer that Live draws in. It has a fusion's shape and place, but only the slices on view."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
from napari import Viewer

from napari_medfuse.errors import MedfuseError
from napari_medfuse.lazy import Box, LazyArray, box_shape
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.plugin.fuse_run import add_fused
from napari_medfuse.plugin.heap import HEAP
from napari_medfuse.plugin.layers import TRANSIENT, Placement

NAME = "Live preview (not kept)"


@contextmanager
def selection_kept(viewer: Viewer) -> Iterator[None]:
    """Adding or removing a layer selects another, and takes away the controls being dragged."""
    selected = list(viewer.layers.selection)
    yield
    if selected := [layer for layer in selected if layer in viewer.layers]:
        viewer.layers.selection.clear()
        viewer.layers.selection.update(selected)


def _numbers_in(pair: Pair, box: Box) -> list[int]:
    sides = (range(box[axis].start, box[axis].stop) for axis in pair.stack_axes)
    return [int(np.ravel_multi_index(at, pair.stack_shape)) if at else 0 for at in product(*sides)]


class _Slices(LazyArray):
    """Gives the slices that it holds, and notes what napari asks for: that is what is on view."""

    def __init__(self, pair: Pair) -> None:
        shape, dtype = pair.result_layout
        super().__init__(shape if shape[-1] == 3 else shape[:-1], dtype)
        self.asked: deque[Box] = deque(maxlen=1)
        self.held: tuple[Pair, dict[int, np.ndarray]] = pair, {}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.held[0].slices > 1:
            raise MedfuseError("The live preview has only the slice on view. Click Fuse for all.")
        return super().__array__(dtype, copy)

    def __deepcopy__(self, memo: Any) -> np.ndarray:
        return np.array(self)

    def compute(self, box: Box) -> np.ndarray:
        self.asked.append(box)
        (pair, slices), block = self.held, np.zeros(box_shape(box), self.dtype)
        numbers, axes = _numbers_in(pair, box), len(pair.grid)
        if len(numbers) == len(slices) == 1:  # the last slice stays until the next is fused
            slices = dict(zip(numbers, slices.values(), strict=True))
        for number in slices.keys() & numbers:
            place = zip(pair.index(number), box, strict=False)
            index = tuple(at if isinstance(at, slice) else at - side.start for at, side in place)
            channels = box[axes] if len(box) > axes else 0
            block[index] = slices[number][box[pair.plane[0]], box[pair.plane[1]], channels]
        return block


class LiveLayer:
    def __init__(self, viewer: Viewer, pair: Pair, placement: Placement) -> None:
        self._viewer, self._slices, self._shape = viewer, _Slices(pair), self._shape_of(pair)
        self._opacity: float | None = 1.0
        HEAP.set_aside()  # so that the layer is quick to remove
        with selection_kept(viewer):
            picture = pair.placed(self._slices, NAME)
            self.layer = add_fused(
                viewer, picture, placement, opacity=0, metadata={TRANSIENT: True}
            )
        if self.layer.multiscale:  # each level asks
            self._slices.asked = deque(self._slices.asked, maxlen=2)

    @staticmethod
    def _shape_of(pair: Pair) -> object:
        return pair.result_layout, np.asarray(pair.alignment.affine).tolist()

    def suits(self, pair: Pair) -> bool:
        """Whether the pair's fusion has this layer's shape, type and place."""
        return self._shape_of(pair) == self._shape

    def on_view(self, pair: Pair) -> list[int]:
        """One slice, unless the view is thick or cuts through an oblique scan's slices."""
        boxes = list(self._slices.asked)
        return sorted({number for box in boxes for number in _numbers_in(pair, box)})

    def show(self, pair: Pair, slices: dict[int, np.ndarray]) -> None:
        self._slices.held = pair, slices
        self.layer.refresh(extent=False, highlight=False)
        if self._opacity is not None:
            self.layer.opacity, self._opacity = self._opacity, None

    def veil(self) -> None:
        """Show nothing until the next picture, since this one is wrong."""
        if self._opacity is None:
            self._opacity, self.layer.opacity = self.layer.opacity, 0

    def remove(self) -> None:
        if self.layer in self._viewer.layers:
            with selection_kept(self._viewer):
                self._viewer.layers.remove(self.layer)
