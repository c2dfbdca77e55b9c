"""A layer that shows how well two layers line up, drawn afresh for whichever slice is on view."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import cycle

import numpy as np
from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QObject, QTimer, Signal

from napari_medfuse.display import Picture
from napari_medfuse.errors import MedfuseError
from napari_medfuse.geometry.alignment import affine_or_identity
from napari_medfuse.lazy import Box, LazyArray, box_shape
from napari_medfuse.pipeline import checks
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.plugin.heap import HEAP
from napari_medfuse.plugin.layers import (
    TRANSIENT,
    add_volume,
    bring_into_view,
    shown_volume_of,
    volume_of,
)
from napari_medfuse.plugin.newest import NewestWins
from napari_medfuse.volume import Volume

Painter = Callable[[Picture, Picture], np.ndarray]
CHECKS: dict[str, list[Painter]] = {
    "Checkerboard": [checks.checkerboard],
    "Edges": [checks.edge_outline],
    "Flicker": [checks.base_alone, checks.overlay_alone],
}
_FLICKER_MS = 500
_MOST_PIXELS_AT_ONCE = 1 << 17
_LOOKS = ("contrast_limits", "gamma", "colormap", "data", "scale", "translate", "rotate", "affine")


def _paint(painter: Painter, pair: Pair, box: Box, plane: list[int]) -> np.ndarray:
    shape = box_shape(box)
    with suppress(MedfuseError):
        pair = Pair(pair.base, pair.overlay, plane, "position")
        number = pair.number_at([side.start for side in box])
        painted = painter(pair.base_picture(number), pair.overlay_picture(number))
        painted = painted[box[plane[0]], box[plane[1]], box[-1]]
        return np.rint(255 * painted).astype(np.uint8).reshape(shape)
    return np.broadcast_to(np.uint8(0), shape)


class _Painted(LazyArray):
    """A large slice is left to the worker. Until `hold` has it, the last one or black shows."""

    def __init__(self, pair: Pair, painter: Painter, worker: NewestWins) -> None:
        super().__init__((*pair.grid, 3), np.uint8)
        self.pair, self.painter, self._worker = pair, painter, worker
        self._held: dict[Painter, tuple[object, np.ndarray]] = {}
        self._asked: object = None

    def hold(self, painter: Painter, view: object, picture: np.ndarray) -> None:
        self._held[painter], self._asked = (view, picture), None

    def compute(self, box: Box) -> np.ndarray:
        painter, shape, black = self.painter, box_shape(box), np.uint8(0)
        plane = [axis for axis, size in enumerate(shape[:-1]) if size > 1]
        if len(plane) != 2:  # painting every slice for the 3D view would take too long
            return np.broadcast_to(black, shape)
        view = self.pair, box
        held, picture = self._held.get(painter, (None, np.zeros(0)))
        if held != view:
            paint = partial(_paint, painter, *view, plane)
            if math.prod(shape[:-1]) <= _MOST_PIXELS_AT_ONCE:
                self.hold(painter, view, picture := paint())
            elif self._asked != (painter, view):
                self._asked = painter, view
                self._worker.submit(lambda: (painter, view, paint()), view)
        return picture if picture.shape == shape else np.broadcast_to(black, shape)


class CheckLayer(QObject):
    outdated = Signal()
    """The base has moved or changed size, so the layer must be made anew."""

    def __init__(
        self, parent: QObject, viewer: Viewer, base: Image, overlay: Image, check: str
    ) -> None:
        self._viewer, self.sources, self._painters = viewer, (base, overlay), cycle(CHECKS[check])
        pair = self._pair()
        super().__init__(parent)
        self._worker = NewestWins(self)
        self._worker.succeeded.connect(self._show)
        self._painted = _Painted(pair, next(self._painters), self._worker)
        affine, in_mm = pair.alignment.affine, pair.base.millimetres
        picture = Volume(self._painted, f"Alignment: {check.lower()}", True, affine, in_mm)
        HEAP.set_aside()  # so that the layer is quick to remove
        self.layer = add_volume(viewer, picture, metadata={TRANSIENT: True})
        bring_into_view(viewer, self.layer)
        for source in self.sources:
            for name in _LOOKS:
                getattr(source.events, name).connect(self._follow)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._flip)
        if len(CHECKS[check]) > 1:
            self._timer.start(_FLICKER_MS)

    def close(self) -> None:
        self._timer.stop()
        for source in self.sources:
            for name in _LOOKS:
                getattr(source.events, name).disconnect(self._follow)
        if self.layer in self._viewer.layers:
            self._viewer.layers.remove(self.layer)
        self._worker.close()
        self.deleteLater()

    def _pair(self) -> Pair:
        base, overlay = self.sources
        return Pair(shown_volume_of(base, overlay), volume_of(overlay, base), how="position")

    def _follow(self) -> None:
        with suppress(MedfuseError):
            pair, base = self._pair(), self._painted.pair.base
            if (*pair.grid, 3) == self._painted.shape and np.array_equal(
                affine_or_identity(pair.base), affine_or_identity(base)
            ):
                self._painted.pair = pair
                self.layer.refresh(extent=False)
            else:
                self.outdated.emit()

    def _show(self, painted: tuple[Painter, object, np.ndarray]) -> None:
        self._painted.hold(*painted)
        self.layer.refresh(extent=False)

    def _flip(self) -> None:
        self._painted.painter = next(self._painters)
        self.layer.refresh(extent=False)
