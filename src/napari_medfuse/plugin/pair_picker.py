"""The base and overlay slots: filling them, swapping them, and opening what is dropped."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from napari import Viewer
from napari.layers import Image, Layer
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QGridLayout, QPushButton, QWidget

from napari_medfuse.display import finite_range
from napari_medfuse.errors import MedfuseError
from napari_medfuse.plugin.controls import described
from napari_medfuse.plugin.jobs import Job
from napari_medfuse.plugin.layers import TRANSIENT, add_volume, bring_into_view, volume_of
from napari_medfuse.plugin.opening import FUNCTIONAL, find_chosen, likeliest_pair, misread_scan
from napari_medfuse.plugin.slot import LayerSlot
from napari_medfuse.volume import Volume


def _how_functional(layer: Image) -> tuple[bool, bool]:
    """A picture has no modality, but the one in colour is the PET or SPECT."""
    modality = layer.metadata.get("modality")
    return modality in FUNCTIONAL, not modality and bool(layer.rgb)


def _load(series: Any) -> tuple[Volume, tuple[float, float] | None]:
    volume = series.load().windowed()
    if volume.millimetres:  # or napari loads it to turn the camera, while the window waits
        import_module("scipy.spatial.transform")
    return volume, finite_range(volume.data) if volume.modality else None


class PairPicker(QWidget):
    reported = Signal(str, bool)
    """A message, and whether it is of a failure."""
    changed = Signal()
    """A slot holds another layer, or reading has begun or ended."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._reading: dict[LayerSlot, Job] = {}
        self._unopened: list[Any] = []
        self._news: list[str] = []
        self._failed = False
        self._guessing = True  # until the user chooses or fuses
        self.base = LayerSlot(
            "Base", "The image whose grid the result takes, such as an MRI or a CT."
        )
        self.overlay = LayerSlot("Overlay", "The image to fuse into the base, such as a PET.")
        self._slots = self.base, self.overlay
        self.swap_button = described(QPushButton("⇅"), "Swap", "Swap the base and the overlay.")
        self.swap_button.setFixedWidth(28)
        self.swap_button.clicked.connect(self.swap)

        layout = QGridLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for row, slot in enumerate(self._slots):
            layout.addWidget(slot, row, 0)
            slot.dropped.connect(partial(self.take, slot=slot))
            slot.picked.connect(partial(self._pick, slot))
            slot.choices.currentIndexChanged.connect(self.changed)
        layout.addWidget(self.swap_button, 0, 1, 2, 1)

        for event in ("inserted", "removed", "reordered", "renamed"):
            getattr(viewer.layers.events, event).connect(self.refresh)
        self.refresh()

    @property
    def is_reading(self) -> bool:
        return bool(self._reading)

    def images(self) -> list[Image]:
        """The layers that a slot can hold."""
        images = (each for each in self._viewer.layers if isinstance(each, Image))
        return [each for each in images if TRANSIENT not in each.metadata]

    def held(self) -> tuple[Image, Image] | None:
        """The slots' layers, if they are two different ones."""
        base, overlay = self.base.layer, self.overlay.layer
        return None if base is None or overlay is None or base == overlay else (base, overlay)

    def pair(self) -> tuple[Image, Image]:
        """The two layers to work on, or an error that says why there are none."""
        if (layers := self.held()) is None:
            for slot in self._slots:
                if slot.layer is None:
                    raise MedfuseError(
                        f"The {slot.title.lower()} slot is empty. "
                        "Drop a layer, a file or a folder on it, or pick from its list."
                    )
            raise MedfuseError(
                f"The same layer, '{self.base.choices.currentText()}', is in both slots. "
                "Put another in one of them."
            )
        self._guessing = False
        return layers

    def reopen_misread_scans(self) -> bool:
        """Read again any scan in a slot that napari's own reader opened. True if there was one."""
        self._start_news()
        for slot in self._slots:
            if slot.layer is not None and (path := misread_scan(slot.layer)):
                self._tell(
                    f"napari's own reader left '{slot.layer.name}' without its position, so it is "
                    "opened again. Check its window, then go on."
                )
                slot.layer.visible = False
                self._search(slot, [path])
        return self.is_reading

    def swap(self) -> None:
        self._guessing = False
        self.base.layer, self.overlay.layer = self.overlay.layer, self.base.layer

    def refresh(self) -> None:
        """Follow the layer list, and fill empty slots with the likeliest sources."""
        images = self.images()
        self.blockSignals(True)
        for slot in self._slots:
            slot.offer(images, self._unopened)
        if not self._reading:
            if self._guessing or not images:
                self._guessing, self.base.layer, self.overlay.layer = True, None, None
            empty = [slot for slot in self._slots if slot.layer is None]
            held = [slot.layer for slot in self._slots]
            spare = [each for each in images if each not in held and "recipe" not in each.metadata]
            spare.sort(key=lambda layer: layer.visible)  # the topmost visible ones come last
            scans = [each for each in spare if each.visible and "modality" in each.metadata]
            if len(empty) == 2 and len(scans) > 1 and spare[-1] in scans:
                volumes = [volume_of(each, each) for each in scans]
                spare = [scans[volumes.index(each)] for each in likeliest_pair(volumes)]
            for slot, layer in zip(empty, spare[-len(empty) :], strict=False):
                slot.layer = layer
            if len(empty) == 2:
                self.put_anatomy_first()
        self.blockSignals(False)
        self.changed.emit()

    def take(self, items: list[Layer | Path], slot: LayerSlot | None = None) -> None:
        """Put one item in the slot, or in a free one; or two items in both."""
        self._start_news()
        if len(items) > 2:
            if isinstance(items[0], Path):
                self._search(slot or self._free_slot(), items, undirected=slot is None)
            else:
                self._tell(f"That is {len(items)} layers. Drop one or two.", failed=True)
            return
        undirected = slot is None or len(items) == 2
        targets = self._slots if len(items) == 2 else [slot or self._free_slot()]
        for target, item in zip(targets, items, strict=True):
            if isinstance(item, Path):
                self._search(target, [item], undirected, alone=len(items) == 1)
            elif item in self.images():
                self.put(target, item)
            else:
                self._tell(
                    f"'{item.name}' is not an image layer of this viewer. Drop one that is.", True
                )

    def put(self, slot: LayerSlot, layer: Image) -> None:
        other = self._other(slot)
        if self._guessing and other.layer == layer:  # our guess gives way to the user's choice
            other.layer = slot.layer
        self._guessing = False
        slot.layer = layer
        if slot in self._reading:
            self._reading[slot].cancel()

    def put_anatomy_first(self) -> None:
        """A PET as the base would put the result on its coarse grid."""
        if (held := self.held()) and _how_functional(held[0]) > _how_functional(held[1]):
            self.overlay.layer, self.base.layer = held

    def _other(self, slot: LayerSlot) -> LayerSlot:
        return self.overlay if slot is self.base else self.base

    def _is_free(self, slot: LayerSlot) -> bool:
        return slot.layer is None and slot not in self._reading

    def _free_slot(self) -> LayerSlot:
        return self.base if self._is_free(self.base) else self.overlay

    def _pick(self, slot: LayerSlot, item: Any) -> None:
        if item in self._unopened:
            self._start_news()
            self._open(slot, item)
        else:
            self.put(slot, item)

    def _start_news(self) -> None:
        if not self._reading:
            self._news, self._failed = [], False

    def _tell(self, text: str, failed: bool = False) -> None:
        """Messages gather, so that one slot's news doesn't wipe out the other's failure."""
        self._news += [text] if text else []
        self._failed |= failed
        self.reported.emit("\n".join(self._news), self._failed)

    def _start(self, slot: LayerSlot, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        def end() -> None:
            if self._reading.get(slot) is job:
                del self._reading[slot]
            self.refresh()

        job, replaced = Job(self, work), self._reading.get(slot)
        self._reading[slot] = job
        if replaced is not None:
            replaced.cancel()
        job.succeeded.connect(then)
        job.failed.connect(lambda message: self._tell(message, failed=True))
        job.ended.connect(end)
        job.start()
        self._tell("")
        self.changed.emit()

    def _search(
        self, slot: LayerSlot, paths: list[Path], undirected: bool = False, alone: bool = True
    ) -> None:
        """`undirected` says that the user named no slot; `alone`, that nothing else came too."""

        def choose(found: list[Any]) -> None:
            if len(found) == 1:
                self._open(slot, found[0], undirected)
                return
            self._unopened = list(found)
            self._tell(f"There are {len(found)} series. The slots' lists have them all.")
            if len(found) > 2 and not any(each.modality for each in found):
                self.refresh()  # nothing says which of them make a pair
                return
            both = (undirected and alone) or self._is_free(self._other(slot))
            for target, series in zip(self._slots, likeliest_pair(found), strict=True):
                if both or target is slot:
                    self._open(target, series)
            self.refresh()

        self._start(slot, partial(find_chosen, paths), choose)

    def _open(self, slot: LayerSlot, series: Any, undirected: bool = False) -> None:
        def add(loaded: tuple[Volume, tuple[float, float] | None]) -> None:
            volume, span = loaded
            self._unopened = [each for each in self._unopened if each is not series]
            layers, layer = self._viewer.layers, add_volume(self._viewer, volume, span=span)
            self.put(slot, layer)
            if undirected and self._other(slot) not in self._reading:
                self.put_anatomy_first()
            if held := self.held():
                base, overlay = (layers.index(each) for each in held)
                if base > overlay:  # or the base would hide it
                    layers.move(overlay, base + 1)
                bring_into_view(self._viewer, held[0])
            for note in volume.notes:
                self._tell(f"{layer.name}: {note}")

        self._start(slot, partial(_load, series), add)
