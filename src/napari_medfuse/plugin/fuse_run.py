"""One click of Fuse: the work in the thread, and the layer that fills in meanwhile."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import numpy as np
from napari import Viewer
from napari.layers import Image

from napari_medfuse.geometry.upright import UprightView
from napari_medfuse.methods.method import Method
from napari_medfuse.metric_catalogue import METRICS
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.pipeline.recipe import Recipe
from napari_medfuse.pipeline.repeating import Input, Script, changed_options
from napari_medfuse.plugin.jobs import RightOfWay
from napari_medfuse.plugin.layers import (
    TRANSIENT,
    Placement,
    add_volume,
    bring_into_view,
    finest_data,
    metadata_of,
    volume_of,
)
from napari_medfuse.progress import checkpoint, part
from napari_medfuse.tables import Row
from napari_medfuse.volume import Volume

if TYPE_CHECKING:
    from napari_medfuse.pipeline.fusing import Fusion

Plan = Callable[[], tuple[Pair, Method, Any]]
"""Gives the pair, the method and its options. It is called in the thread."""

_REDRAW_SECONDS = 0.5


@dataclass(frozen=True)
class Outcome:
    row: Row
    by_slice: dict[str, np.ndarray]
    search: dict[str, Any] | None
    script: Script | None = None


def slice_on_view(pair: Pair, point: Sequence[float]) -> int:
    """The number of the slice nearest the viewer's `dims.point`."""
    axes, affine = len(pair.grid), pair.alignment.affine
    world = [*(0,) * axes, *point, 1][-axes - 1 :]
    return pair.number_at(world if affine is None else np.linalg.solve(affine, world).tolist())


def add_fused(viewer: Viewer, fused: Volume, placement: Placement, **looks: Any) -> Image:
    """Add a fusion on its whole scale, which its data may not span yet."""
    fused = fused.shown(window=(0, 255 if fused.data.dtype == np.uint8 else 1))
    layer = add_volume(viewer, fused, placement, **looks)
    bring_into_view(viewer, layer)
    return layer


def input_of(layer: Image) -> Input:
    held = f"viewer.layers[{layer.name!r}].data"
    if isinstance(finest_data(layer), UprightView):
        code = f"{held}{'[0]' * layer.multiscale}.original"
    else:
        code = f"mf.Volume({held}{'[0]' * layer.multiscale}, rgb={bool(layer.rgb)})"
    return Input(layer.name, volume_of(layer, layer).origin.files, layer.colormap.name, code)


def _describe(options: dict[str, Any]) -> str:
    """A folder's name may be a patient's, so weights go by their file's name alone."""
    return ", ".join(
        f"{key}={Path(value).name if key == 'weights' or isinstance(value, Path) else value}"
        for key, value in options.items()
    )


class FuseRun:
    def __init__(
        self,
        viewer: Viewer,
        plan: Plan,
        device: str,
        placement: Placement,
        inputs: tuple[Input, Input] | None = None,
    ) -> None:
        self._viewer, self._plan, self._device, self._placement = viewer, plan, device, placement
        self._point, self._inputs = tuple(viewer.dims.point), inputs
        self._drawn_at, self._drawn = 0.0, np.zeros(0, bool)
        self._needs_layer, self._has_layer, self._waited = False, Event(), 0.0
        self.fusion: Fusion | None = None
        self.fused: Volume | None = None
        self.layer: Image | None = None

    def work(self, on_view: bool = False) -> Outcome:
        """The thread's part, which touches neither the viewer nor Qt.

        A run that is `on_view` needs `show_progress` to be called.
        """
        pair, method, options = self._plan()
        from napari_medfuse.pipeline.fusing import Fusion
        from napari_medfuse.pipeline.scoring import score_pair, summarise

        started, fills_in = time.perf_counter(), on_view and pair.slices > 1
        with part(0, 0.75):
            self.fusion = Fusion(pair, method, options, self._device)
            self.fused = fused = self.fusion.run(self._next_slice if fills_in else lambda: 0)
        seconds = round(time.perf_counter() - started - self._waited, 3)
        with part(0.75, 1):
            by_slice = score_pair(pair, fused, list(METRICS), self._device)

        assert fused.recipe is not None
        changed = changed_options(method, options)
        names = {"method": method.name, "base": pair.base.name, "overlay": pair.overlay.name}
        row = {**names, "options": _describe(changed), **summarise(by_slice), "seconds": seconds}
        script = self._inputs and Script(self._inputs, Recipe.load(fused), changed)
        return Outcome(row, by_slice, fused.recipe["search"], script)

    def _next_slice(self) -> int:
        """The first waits for the layer, which napari is slow to add once the cores are busy."""
        if not self._needs_layer:
            self._needs_layer, began = True, time.perf_counter()
            while not self._has_layer.wait(0.01):
                checkpoint()
            checkpoint()
            self._waited = time.perf_counter() - began
        return self._slice_on_view()

    def _slice_on_view(self) -> int:
        assert self.fusion is not None
        return slice_on_view(self.fusion.pair, self._point)

    @property
    def was_removed(self) -> bool:
        """Whether the user has deleted the layer that is being made."""
        return self.layer is not None and self.layer not in self._viewer.layers

    def show_progress(self) -> None:
        """Show a stack as soon as it has a slice, and tell the thread which slice is on view."""
        self._point = tuple(self._viewer.dims.point)
        if self.fused is not None:
            self.finish()
            return
        if self.fusion is None or not self._needs_layer:
            return
        if self.layer is None:
            name, metadata = f"Fusing {self.fusion.result.name}", {TRANSIENT: True}
            try:
                self.layer = self._add_layer(
                    self.fusion.result, name=name, metadata=metadata, visible=False
                )
            finally:
                self._point = tuple(self._viewer.dims.point)
                self._has_layer.set()
        done, on_view = self.fusion.done.copy(), self._slice_on_view()
        if not self._drawn.any():
            if done.any():
                self.layer.visible = True
        elif self._viewer.dims.ndisplay == 2 and (
            done[on_view] != self._drawn[on_view]
            or time.monotonic() > self._drawn_at + _REDRAW_SECONDS
        ):
            self.layer.refresh(extent=False)
        else:
            return
        self._drawn_at, self._drawn = time.monotonic(), done

    def _add_layer(self, image: Volume, **looks: Any) -> Image:
        with RightOfWay.taken():
            return add_fused(self._viewer, image, self._placement, **looks)

    def finish(self) -> Image:
        """Make the layer final. The fusion must be complete."""
        assert self.fused is not None
        if self.layer is None:
            self.layer = self._add_layer(self.fused)
        layer = self.layer
        if TRANSIENT in layer.metadata:
            layer.metadata = metadata_of(self.fused)
            layer.name = self.fused.name
            if self._drawn.any():
                layer.refresh(extent=False)
            else:
                layer.visible = True
        return layer

    def end(self) -> None:
        """A half-filled layer could pass for a result, so it goes."""
        if self.layer is not None and TRANSIENT in self.layer.metadata and not self.was_removed:
            self._viewer.layers.remove(self.layer)
