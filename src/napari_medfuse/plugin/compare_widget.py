"""The Compare widget."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from napari import Viewer
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QCheckBox, QHBoxLayout

from napari_medfuse.errors import MedfuseError
from napari_medfuse.methods import METHODS
from napari_medfuse.pipeline.figure import Inset, Strip, save_figure
from napari_medfuse.pipeline.figure_slice import strip_of
from napari_medfuse.plugin.alignment_panel import AlignmentPanel, refuse_if_in_doubt
from napari_medfuse.plugin.compare_choices import MethodTicks, RivalTicks
from napari_medfuse.plugin.compare_grid import CompareGrid, Tile
from napari_medfuse.plugin.compare_run import CompareRun, Comparison
from napari_medfuse.plugin.controls import action_button
from napari_medfuse.plugin.figure_dialog import FigureDialog
from napari_medfuse.plugin.layers import Placement, add_volume, placement_of, view_of, volume_of
from napari_medfuse.plugin.pair_picker import PairPicker
from napari_medfuse.plugin.panel import Panel
from napari_medfuse.plugin.results import Results
from napari_medfuse.plugin.warm_up import WarmUp
from napari_medfuse.volume import Volume


class CompareWidget(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(viewer := napari_viewer)
        self.comparison: Comparison | None = None
        self._placements: tuple[Placement, Placement, Placement] = None, None, None
        self.picker, self.methods, self.results = PairPicker(viewer), MethodTicks(), Results()
        self.alignment = AlignmentPanel(viewer, self.picker, self.activity)
        self.rivals, self.grid = RivalTicks(self.picker), CompareGrid(self, viewer)
        self.warm_up = WarmUp(self, self.activity, self.methods.to_warm_up)
        self.results.table.show_ranks()
        self._build_controls()
        self._lay_out()

        self.memory.keep(self.methods.settings())
        self.methods.changed.connect(self.warm_up.look_soon)
        self.dropped.connect(self.picker.take)
        for changed in (self.picker.changed, self.activity.changed):
            changed.connect(self._show_state)
        for reported in (self.picker.reported, self.results.table.reported):
            reported.connect(self.activity.say)
        self.results.table.cleared.connect(self._forget)
        self.grid.dismissed.connect(self.hide_grid)
        self.alignment.check.currentIndexChanged.connect(self.hide_grid)
        viewer.layers.events.removed.connect(self._cancel_if_closing)
        self.apply_theme()
        self.rivals.refresh()
        self._show_state()
        if faults := METHODS.faults():
            self.activity.complain("\n".join(faults.values()))

    def _build_controls(self) -> None:
        tip = "Fuse the two layers by each ticked method, then score, probe and rank the results."
        self.compare_button = action_button("Compare", tip, self.compare)
        self.compare_button.setObjectName("main")
        self.grid_box = QCheckBox("Grid")
        self.grid_box.setToolTip("Show the sources and results side by side. Untick it to go back.")
        self.grid_box.toggled.connect(self._show_grid)
        tip = (
            "Leave the grid, and add the selected rows' images as layers: all, if none is selected."
        )
        self.keep_button = action_button("Keep", tip, self.keep)
        tip = "Save the slice on view as a figure for a paper, with a detail enlarged."
        self.figure_button = action_button("Figure…", tip, self.make_figure)

    def _lay_out(self) -> None:
        aligning = self.alignment.section
        for widget in (self.picker, self.alignment.notice, aligning, self.methods, self.rivals):
            self.column.addWidget(widget)
        self.column.addLayout(buttons := QHBoxLayout())
        buttons.addWidget(self.compare_button, 1)
        for widget in (self.grid_box, self.keep_button, self.figure_button):
            buttons.addWidget(widget)
        self.column.addWidget(self.activity)
        self.column.addWidget(self.results, 1)

    def closing(self) -> None:
        super().closing()
        self.warm_up.stop()
        self.hide_grid()
        self.grid.steps.finish()
        self.alignment.stop_checking()

    def compare(self) -> None:
        """Start a run with the layers as they are now."""
        if not self.compare_button.isEnabled():
            return
        try:
            base, overlay = self.picker.pair()
            if self.picker.reopen_misread_scans():
                return
            sources = volume_of(base, overlay), volume_of(overlay, base)
            refuse_if_in_doubt(*sources, self.alignment.doubt(*sources))
            methods = self.methods.chosen()
            rivals = [volume_of(layer, base) for layer in self.rivals.chosen()]
            if not methods and not rivals:
                raise MedfuseError("Nothing is ticked. Tick the methods or layers to compare.")
        except MedfuseError as error:
            self.activity.complain(str(error))
            return
        self.alignment.stop_checking()
        placements = placement_of(base, base), placement_of(overlay, overlay)
        run = CompareRun(self.viewer, sources, methods, rivals, self.methods.device.currentText())
        self.activity.start(
            run.work, partial(self._show, (*placements, placement_of(base, overlay)))
        )

    def _show(self, placements: tuple[Placement, Placement, Placement], found: Comparison) -> None:
        if found.entries:
            self.results.clear()  # ranks hold only within one pair
            self.comparison, self._placements = found, placements
            for entry in found.entries:
                self.results.add(entry.outcome)
            self.results.table.scrollToTop()
            self.grid_box.setChecked(True)
        notes = list(found.failures)
        if any(each.outcome.row["lesions"] == 0 for each in found.entries):
            notes.append("No lesion could be probed: the two images are nowhere both mid-grey.")
        self.activity.say("\n".join(notes), failed=bool(found.failures))

    def hide_grid(self) -> None:
        self.grid_box.setChecked(False)

    def _show_grid(self, shown: bool) -> None:
        if not shown or self.comparison is None:
            self.grid.dismiss()
            return
        of_base, of_overlay, of_results = self._placements
        base, overlay = self.comparison.base, self.comparison.overlay
        tiles: list[Tile] = [
            (replace(base, name=f"Base: {base.name}"), of_base),
            (replace(overlay, name=f"Overlay: {overlay.name}"), of_overlay),
        ]
        self.grid.show(tiles + [(entry.titled, of_results) for entry in self.comparison.entries])

    def keep(self) -> None:
        assert self.comparison is not None
        table, entries = self.results.table, self.comparison.entries
        rows = table.selectionModel().selectedRows()
        kept = [entries[table.run_at(each.row())["run"] - 1] for each in rows] or entries
        self.hide_grid()
        self.grid.steps.add(self._add_layers([each.image for each in kept], self._placements[2]))

    def _add_layers(self, images: list[Volume], placement: Placement) -> Iterator[None]:
        names = []
        for image in images:
            yield
            names.append(add_volume(self.viewer, image, placement).name)
        self.activity.say(f"Added {', '.join(map(repr, names))}.")

    def make_figure(self) -> None:
        """Render the slice on view, then ask for the detail and the file."""
        found = self.comparison
        assert found is not None
        sources, results = (found.base, found.overlay), [entry.titled for entry in found.entries]
        work = partial(strip_of, *sources, results, view_of(self.viewer, *sources))
        self.activity.start(work, partial(self._ask_for_inset, found))

    def _ask_for_inset(self, found: Comparison, rendered: tuple[Strip, Any]) -> None:
        images = found.base, found.overlay, *(entry.image for entry in found.entries)
        inputs = [path for image in images for path in image.origin.files]
        strip, centre = rendered
        dialog = FigureDialog(self, strip, Inset(centre))

        def save() -> None:
            path, inset = dialog.path, dialog.inset
            work = partial(save_figure, strip, inset, path, inputs, overwrite=dialog.may_replace)
            self.activity.start(work, lambda _: self.activity.say(f"Saved {path}"))

        dialog.accepted.connect(save)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.open()

    def _forget(self) -> None:
        self.hide_grid()
        self.comparison = None
        self._show_state()

    def _cancel_if_closing(self) -> None:
        if not self.viewer.layers:
            self.activity.cancel()

    def _show_state(self) -> None:
        idle = self.activity.job is None
        self.compare_button.setEnabled(idle and not self.picker.is_reading)
        self.grid_box.setEnabled(self.comparison is not None)
        for control in (self.keep_button, self.figure_button):
            control.setEnabled(idle and self.comparison is not None)
