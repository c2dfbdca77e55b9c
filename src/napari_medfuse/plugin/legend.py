"""What a fused layer's colours stand for: a colour bar, and the values under the cursor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image
from qtpy.QtCore import QRect, Qt
from qtpy.QtGui import QImage, QPainter, QPaintEvent
from qtpy.QtWidgets import QLabel, QVBoxLayout, QWidget

from napari_medfuse.geometry.upright import UprightView
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.plugin.layers import finest_data
from napari_medfuse.volume import Volume

_BAR_HEIGHT, _TICKS = 10, 5


def describe_value(value: float, units: str | None) -> str:
    figure = f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"SUV {figure}" if units == "SUVbw" else f"{figure} {units or ''}".rstrip()


@dataclass(frozen=True)
class _Sources:
    base: Volume
    overlay: Volume
    transform: np.ndarray | None

    def values_at(self, index: np.ndarray) -> tuple[str, ...]:
        """Each source's nearest voxel to a point on the result's grid; none if that is off it."""
        in_overlay = index if self.transform is None else self.transform @ [*index, 1]
        of_base, of_overlay = _nearest(self.base, index), _nearest(self.overlay, in_overlay)
        return () if of_base is None else (of_base, of_overlay or "outside its field")


def _nearest(volume: Volume, index: np.ndarray) -> str | None:
    voxel = np.floor(index[-len(volume.grid) :] + 0.5).astype(int)
    if ((voxel < 0) | (voxel >= volume.grid)).any():
        return None
    values = np.ravel(np.asarray(volume.data[tuple(voxel.tolist())], float))
    return ", ".join(describe_value(value, volume.units) for value in values)


class ColourBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.volume: Volume | None = None
        self.setFixedHeight(_BAR_HEIGHT + self.fontMetrics().height() + 4)
        self.setToolTip("The overlay's scale. Fusing keeps its hues, but not their brightness.")

    def labels(self) -> list[str]:
        assert self.volume is not None
        assert self.volume.display.window is not None
        *ticks, last = (float(f"{x:.3g}") for x in np.linspace(*self.volume.display.window, _TICKS))
        return [
            *(describe_value(tick, None) for tick in ticks),
            describe_value(last, self.volume.units),
        ]

    def paintEvent(self, event: QPaintEvent) -> None:
        if self.volume is None or self.volume.display.window is None:
            return
        ramp = np.linspace(*self.volume.display.window, self.width())[None]
        colours = np.broadcast_to(self.volume.display.render(ramp).colours, (*ramp.shape, 3))
        pixels = np.rint(255 * colours).astype(np.uint8).tobytes()
        painter = QPainter(self)
        image = QImage(pixels, self.width(), 1, len(pixels), QImage.Format.Format_RGB888)
        painter.drawImage(QRect(0, 0, self.width(), _BAR_HEIGHT), image)
        for tick, label in enumerate(self.labels()):
            x = tick * (self.width() - 1) // (_TICKS - 1)
            width = self.fontMetrics().horizontalAdvance(label)
            painter.drawLine(x, _BAR_HEIGHT, x, _BAR_HEIGHT + 2)
            left = min(max(0, x - width // 2), self.width() - width)
            painter.drawText(left, self.height() - self.fontMetrics().descent(), label)
        painter.end()


class Legend(QWidget):
    """It is there while the topmost visible image is a fused layer."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._sources: dict[object, _Sources] = {}
        self._own_text: tuple[str, bool] | None = None
        self._resting_at = np.zeros(0)
        self.bar, self.readout = ColourBar(), QLabel()
        self.readout.setTextFormat(Qt.TextFormat.PlainText)
        self.readout.setMinimumWidth(1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(0)
        layout.addWidget(self.bar)
        layout.addWidget(self.readout)
        viewer.cursor.events.position.connect(self.refresh)
        for event in ("inserted", "removed", "reordered"):
            getattr(viewer.layers.events, event).connect(self.refresh)
        viewer.layers.events.connect(self._follow_visibility)
        self.hide()

    def track(self, layer: Image, pair: Pair) -> None:
        # Not the pair's own readers of lazy data: those belong to the thread.
        base, overlay = pair.given
        known = self._sources.get(layer.unique_id)
        self._sources[layer.unique_id] = _Sources(base, overlay, pair.alignment.transform)
        if known is None:  # its values wait for a move: the canvas is slow to draw its first text
            self._resting_at = np.array(self._viewer.cursor.position)
        if known is None or known.overlay.display != overlay.display:  # Live calls this often
            self.refresh()

    def _follow_visibility(self, event: Any) -> None:
        if event.type == "visible":  # the list passes on its layers' events
            self.refresh()

    def forget(self) -> None:
        self._sources = {}
        self.refresh()

    def refresh(self) -> None:
        layers = {layer.unique_id: layer for layer in self._viewer.layers}
        self._sources = {key: self._sources[key] for key in layers if key in self._sources}
        images = [each for each in layers.values() if isinstance(each, Image) and each.visible]
        shown = [each for each in images[-1:] if each.unique_id in self._sources]
        self.setVisible(bool(shown))
        text, brief, overlay = "", "Point at the image for both values.", None
        if shown:
            layer, sources = shown[-1], self._sources[shown[-1].unique_id]
            overlay = None if sources.overlay.rgb else sources.overlay
            position = self._viewer.cursor.position
            has_moved = not np.array_equal(position, self._resting_at)
            if has_moved and len(position) >= layer.ndim and self._viewer.dims.ndisplay == 2:
                index = np.array(layer.world_to_data(position))
                if isinstance(view := finest_data(layer), UprightView):
                    index = view.transform @ [*index, 1]
                if values := sources.values_at(index):
                    text = f"{sources.base.name}: {values[0]}\n{sources.overlay.name}: {values[1]}"
                    brief = f"Base: {values[0]}    Overlay: {values[1]}"
        if overlay is not self.bar.volume:
            self.bar.volume = overlay
            self.bar.update()
        self.bar.setVisible(overlay is not None)
        self.readout.setText(brief)
        self._show_on_canvas(text)

    def _show_on_canvas(self, text: str) -> None:
        """Borrow the canvas's text while the cursor is over the layer, and give it back."""
        overlay = self._viewer.canvas.overlays.text
        if text:
            self._own_text = self._own_text or (overlay.text, overlay.visible)
            overlay.text, overlay.visible = text, True
        elif self._own_text:
            (overlay.text, overlay.visible), self._own_text = self._own_text, None
