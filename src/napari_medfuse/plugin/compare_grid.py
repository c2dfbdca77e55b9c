"""Images side by side in napari's grid, whose views share one camera and one set of sliders."""

import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from napari import Viewer
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, Signal

from napari_medfuse.plugin.controls import later
from napari_medfuse.plugin.heap import HEAP
from napari_medfuse.plugin.layers import TRANSIENT, Placement, bring_into_view, layer_data
from napari_medfuse.plugin.steps import Steps
from napari_medfuse.volume import Volume

Tile = tuple[Volume, Placement]

_CAPTION_POINTS = 9


def grid_shape(tiles: int, height: float, width: float) -> tuple[int, int]:
    """The rows and columns that make square pictures largest on a canvas of this size."""
    shapes = ((math.ceil(tiles / columns), columns) for columns in range(1, tiles + 1))
    return max(shapes, key=lambda shape: min(height / shape[0], width / shape[1]))


class CompareGrid(QObject):
    """It shows layers of its own, so that the user's are only hidden, and then shown again."""

    dismissed = Signal()

    def __init__(self, parent: QObject, viewer: Viewer) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self.layers: list[Image] = []
        self._hidden: list[Layer] = []
        self._undo = ExitStack()
        self.steps = Steps(self)
        self._building: Generator[None, None, None] | None = None
        # Later, because a layer must not be removed while napari is changing its list.
        self._soon = later(self, self._dismiss_if_abandoned)
        viewer.canvas.grid.events.enabled.connect(self._check_soon)
        viewer.layers.events.removed.connect(self._check_soon)

    @property
    def is_complete(self) -> bool:
        return bool(self.layers) and self._building is None

    def show(self, tiles: Sequence[Tile]) -> None:
        self.dismiss()
        self._building = self._build(tiles)
        self.steps.add(self._building)

    def dismiss(self) -> None:
        """Put the viewer back as `show` found it, over the next few `steps`."""
        if self._building is not None:
            self._building.close()
        ours, self.layers, self._building = self.layers, [], None
        self.steps.add(self._leave(ours))

    def _leave(self, ours: list[Image]) -> Iterator[None]:
        layers = self._viewer.layers
        if ours or self._hidden:
            with layers.batched_update():  # or napari redraws, and collects garbage, for each
                self._viewer.canvas.grid.enabled = False
                while self._hidden:
                    self._hidden.pop().visible = True
                for layer in ours:
                    layer.visible = False
                layers.selection.clear()  # the controls would be rebuilt for each in turn
                self._remove_all_if_slow(ours)
            yield
        self._undo.close()
        while ours:
            yield
            with layers.batched_update():
                if (layer := ours.pop()) in layers:
                    layers.remove(layer)
                self._remove_all_if_slow(ours)

    def _remove_all_if_slow(self, ours: list[Image]) -> None:
        """One long garbage collection is better than one for each."""
        if not all(map(HEAP.is_quick_to_remove, ours)):
            while ours:
                if (layer := ours.pop()) in self._viewer.layers:
                    self._viewer.layers.remove(layer)

    def _restore_later(self, model: Any, *names: str) -> None:
        for name in names:
            self._undo.callback(setattr, model, name, getattr(model, name))

    def _build(self, tiles: Sequence[Tile]) -> Generator[None, None, None]:
        """With its shape fixed, napari builds the grid once."""
        viewer, grid = self._viewer, self._viewer.canvas.grid
        HEAP.set_aside()
        self._restore_later(viewer.scene.camera, "center", "zoom")
        self._undo.callback(self._return_to, viewer.dims.point, list(viewer.layers.selection))
        self._restore_later(grid, "enabled", "stride", "shape", "spacing")
        grid.enabled = False
        for layer in [each for each in viewer.layers if each.visible]:
            layer.visible = False
            self._hidden.append(layer)
            yield
        grid.stride, grid.shape, grid.spacing = 1, grid_shape(len(tiles), *viewer.canvas.size), 4
        for tile in tiles:  # hidden, since the grid takes long to draw
            data, arguments, _ = layer_data(*tile)
            arguments["metadata"][TRANSIENT] = True
            looks = {"blending": "translucent", "visible": False}
            self.layers.append(viewer.add_layer(Image(data, **arguments | looks)))
            yield
        for place, layer in enumerate(self.layers):
            if layer in viewer.layers:
                layer.visible = True
            if place == 0:
                bring_into_view(viewer, layer)
                yield
                grid.enabled = True
                yield
                if layer in viewer.layers:
                    viewer.fit_to_view(layers=[layer], margin=0)
            yield
            layer.name_overlay.visible = True
            layer.name_overlay.font_size = _CAPTION_POINTS  # it has no effect on a hidden one
            yield
        self._building = None
        self._check_soon()

    def _return_to(self, point: Sequence[float], selection: Sequence[Any]) -> None:
        layers, dims = self._viewer.layers, self._viewer.dims
        layers.selection = [layer for layer in selection if layer in layers]
        if len(point) == dims.ndim:
            dims.point = point

    def _check_soon(self) -> None:
        self._soon.start(0)

    def _dismiss_if_abandoned(self) -> None:
        """The user has switched napari's grid off, or deleted all that it held."""
        viewer = self._viewer
        is_shown = viewer.canvas.grid.enabled and any(each in viewer.layers for each in self.layers)
        if (self.is_complete and not is_shown) or (self._building and not viewer.layers):
            self.dismiss()
            self.dismissed.emit()
