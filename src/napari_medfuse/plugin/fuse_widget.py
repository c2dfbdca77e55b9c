"""The Fuse widget."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from napari import Viewer
from napari.layers import Image
from qtpy.QtWidgets import QApplication, QFileDialog, QHBoxLayout

from napari_medfuse.errors import MedfuseError
from napari_medfuse.methods.method import Method
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.pipeline.recipe import Recipe
from napari_medfuse.plugin.alignment_panel import AlignmentPanel, refuse_if_in_doubt
from napari_medfuse.plugin.controls import action_button
from napari_medfuse.plugin.fuse_run import FuseRun, Outcome, Plan, input_of
from napari_medfuse.plugin.inspection import Inspection
from napari_medfuse.plugin.layers import Placement, placement_of, plane_on_view, volume_of
from napari_medfuse.plugin.legend import Legend
from napari_medfuse.plugin.live import Live
from napari_medfuse.plugin.live_bar import LiveBar
from napari_medfuse.plugin.method_chooser import MethodChooser
from napari_medfuse.plugin.opening import misread_scan
from napari_medfuse.plugin.pair_picker import PairPicker
from napari_medfuse.plugin.panel import Panel
from napari_medfuse.plugin.results import Results
from napari_medfuse.plugin.saving import ask_and_save, fusion_to_save
from napari_medfuse.plugin.warm_up import WarmUp
from napari_medfuse.volume import Volume


class FuseWidget(Panel):
    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__(viewer := napari_viewer)
        self._run: FuseRun | None = None
        self.picker, self.chooser = PairPicker(viewer), MethodChooser()
        self.alignment = AlignmentPanel(viewer, self.picker, self.activity)
        self.legend, self.results = Legend(viewer), Results()
        self.live: Live | None = None
        self.live_bar = LiveBar(self.chooser)
        self.inspection = Inspection(
            viewer, self.chooser, self.activity, lambda: self._prepare(self._as_chosen)
        )
        self.warm_up = WarmUp(self, self.activity, self.chooser.to_warm_up)
        self._build_controls()
        self._lay_out()

        self.memory.keep(self.chooser.settings())
        self.chooser.changed.connect(self.warm_up.look_soon)
        self.dropped.connect(self.picker.take)
        self.picker.changed.connect(self._show_state)
        self.activity.changed.connect(self._show_state)
        self.picker.reported.connect(self.activity.say)
        self.results.table.reported.connect(self.activity.say)
        self.results.code_wanted.connect(self._copy_code)
        self.live_bar.switch.toggled.connect(self._switch_live)
        viewer.layers.events.removed.connect(self._cancel_if_unwanted)
        self.apply_theme()
        self._show_state()

    def _build_controls(self) -> None:
        self.aligning = self.alignment.section
        tip = "Fuse the two layers as they are shown, and score the result."
        self.fuse_button = action_button("Fuse", tip, self.fuse)
        self.fuse_button.setObjectName("main")
        tip = "Save the selected fused layer, or the top one: as PNG, NIfTI, DICOM and others."
        self.save_button = action_button("Save…", tip, self.save)
        tip = "Fuse the two layers as a saved result, or a recipe, was fused."
        self.replay_button = action_button("Replay…", tip, self._ask_for_recipe)

    def _lay_out(self) -> None:
        buttons = QHBoxLayout()
        buttons.addWidget(self.fuse_button, 1)
        buttons.addWidget(self.save_button)
        buttons.addWidget(self.replay_button)
        for widget in (self.picker, self.alignment.notice, self.aligning, self.chooser):
            self.column.addWidget(widget)
        self.column.addWidget(self.live_bar)
        self.column.addLayout(buttons)
        self.column.addWidget(self.inspection)
        self.column.addWidget(self.activity)
        self.column.addWidget(self.legend)
        self.column.addWidget(self.results, 1)

    def closing(self) -> None:
        super().closing()
        self.live_bar.switch.setChecked(False)
        self.warm_up.stop()
        self.alignment.stop_checking()
        self.legend.forget()

    def fuse(self) -> None:
        """Start a run with the layers as they are now."""
        self._start(self._as_chosen)

    def fuse_layers(self, layers: list[Image]) -> None:
        """Put two layers in the slots, and fuse them."""
        if self.activity.job is not None:
            raise MedfuseError("Fuse is busy. Wait for it, or click Cancel.")
        self.picker.take(layers)
        if self.picker.held() == tuple(layers):  # or it has said why not
            self.picker.put_anatomy_first()
            self.fuse()

    def save(self) -> None:
        if (layer := fusion_to_save(self.viewer)) is not None:
            ask_and_save(layer, self.activity)

    def _as_chosen(self, base: Volume, overlay: Volume) -> Plan:
        make_pair, (method, options) = self._as_placed(base, overlay), self.chooser.chosen()
        return lambda: (make_pair(), method, options)

    def _as_placed(self, base: Volume, overlay: Volume) -> Callable[[], Pair]:
        refuse_if_in_doubt(base, overlay, self.alignment.doubt(base, overlay))
        plane = plane_on_view(self.viewer, base, overlay)
        return lambda: Pair(base, overlay, plane, "position")

    def replay(self, path: Path) -> None:
        """Fuse the slots' layers as the recipe in this file says."""

        def planned(base: Volume, overlay: Volume) -> Plan:
            doubt = self.alignment.doubt(base, overlay)

            def plan() -> tuple[Pair, Method, Any]:
                recipe = Recipe.load(path)
                # Its own sources are placed as they were then, wherever their layers are now.
                is_its_own = recipe.made_from(base, overlay)
                refuse_if_in_doubt(base, overlay, None if is_its_own else doubt)
                pair = recipe.pair(base, overlay, "auto" if is_its_own else "position")
                return pair, *recipe.method_and_options()

            return plan

        self._start(planned)

    def _ask_for_recipe(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self, "Choose a fused result, or a .json recipe")
        if path:
            self.replay(Path(path))

    def _prepare(self, planned: Callable[[Volume, Volume], Plan]) -> tuple[Plan, Placement] | None:
        """A plan for the slots' layers and where its result goes, unless they aren't ready."""
        if not self.fuse_button.isEnabled():
            return None
        try:
            base, overlay = self.picker.pair()
            if self.picker.reopen_misread_scans():
                return None
            plan = planned(volume_of(base, overlay), volume_of(overlay, base))
        except MedfuseError as error:
            self.activity.complain(str(error))
            return None
        self.alignment.stop_checking()
        return plan, placement_of(base, overlay)

    def _start(self, planned: Callable[[Volume, Volume], Plan]) -> None:
        if (prepared := self._prepare(planned)) is None:
            return
        self.live_bar.switch.setChecked(False)  # the result would hide it
        (plan, placement), (base, overlay) = prepared, self.picker.pair()
        device, inputs = self.chooser.device.currentText(), (input_of(base), input_of(overlay))
        self._run = FuseRun(self.viewer, plan, device, placement, inputs)
        job = self.activity.start(partial(self._run.work, on_view=True), self._add_result)
        job.progressed.connect(self._show_progress)
        job.ended.connect(self._end_run)

    def _show_progress(self) -> None:
        if self._run is not None:
            self._run.show_progress()
            self._track_result()

    def _track_result(self) -> None:
        if self._run and self._run.fusion and self._run.layer is not None:
            self.legend.track(self._run.layer, self._run.fusion.pair)

    def _add_result(self, outcome: Outcome) -> None:
        assert self._run is not None
        layer = self._run.finish()
        self._track_result()
        self.results.add(outcome)
        self.activity.say(f"Added '{layer.name}'.")

    def _end_run(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.end()

    def _switch_live(self, on: bool) -> None:
        live, self.live = self.live, None
        if live is not None:
            live.close()
        self.live_bar.say("")
        if on:
            self.alignment.stop_checking()
            self.picker.reopen_misread_scans()
            self.live = Live(self, self.viewer, self.picker, self.chooser, self._live_pair)
            self.live.drawn.connect(self.legend.track)
            self.live.reported.connect(self.live_bar.say)
            self.live.dismissed.connect(self.live_bar.switch.toggle)
            self.alignment.offers["confirm"].clicked.connect(self.live.place_anew)

    def _live_pair(self) -> Pair:
        base, overlay = layers = self.picker.pair()
        for layer in filter(misread_scan, layers):
            raise MedfuseError(
                f"'{layer.name}' lacks its position until it is opened again, "
                "which switching Live on does."
            )
        return self._as_placed(volume_of(base, overlay), volume_of(overlay, base))()

    def _copy_code(self, write: Callable[[], tuple[str, str]]) -> None:
        def copy(written: tuple[str, str]) -> None:
            QApplication.clipboard().setText(written[0])
            self.activity.say(f"Copied. {written[1]}".strip())

        self.activity.start(write, copy)

    def _cancel_if_unwanted(self) -> None:
        """Closing a viewer removes its layers first. Losing only a source leaves the run going."""
        if not self.viewer.layers or (self._run is not None and self._run.was_removed):
            self.activity.cancel()

    def _show_state(self) -> None:
        is_idle = self.activity.job is None and not self.picker.is_reading
        others = self.replay_button, self.inspection, self.results.code_button
        for control in (self.fuse_button, *others):
            control.setEnabled(is_idle)
        self.save_button.setEnabled(is_idle and fusion_to_save(self.viewer) is not None)
        self.fuse_button.setText("Reading…" if self.picker.is_reading else "Fuse")
