import csv
import io
import math
from dataclasses import replace
from threading import Event
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QApplication, QComboBox, QFileDialog
from scipy.stats import rankdata

import napari_medfuse as mf
from images import colours8, texture8
from installing import install_example, look_for_methods_in
from napari_medfuse.methods import METHODS
from napari_medfuse.metric_catalogue import METRICS
from napari_medfuse.plugin.figure_dialog import FigureDialog
from napari_medfuse.plugin.layers import add_volume, view_of
from napari_medfuse.plugin.metric_table import MetricTable
from napari_medfuse.progress import checkpoint

BASE, OVERLAY = texture8((64, 80), 1), colours8((64, 80))


@pytest.fixture
def widget(dock):
    return dock("Compare")


@pytest.fixture
def compare(widget, qtbot):
    """Tick these methods, click Compare, wait for it all, and give the rows by name."""

    def compare(*methods):
        for name, tick in widget.methods.ticks.items():
            tick.setChecked(name in methods)
        widget.compare_button.click()
        qtbot.waitUntil(widget.compare_button.isEnabled)
        settle(widget, qtbot)
        return {row["method"]: row for row in widget.results.table.runs}

    return compare


def settle(widget, qtbot):
    qtbot.waitUntil(lambda: widget.grid.steps.is_done)


def open_pair(viewer, widget):
    viewer.add_image(BASE, name="mri"), viewer.add_image(OVERLAY, name="pet")
    return widget.picker.pair()


def state_of(viewer):
    camera, selected = viewer.scene.camera, {layer.name for layer in viewer.layers.selection}
    layers = [(layer.name, layer.visible) for layer in viewer.layers]
    grid = viewer.canvas.grid.model_dump()
    return (
        layers,
        selected,
        grid,
        viewer.dims.point,
        np.round([*camera.center, camera.zoom], 3).tolist(),
    )


def test_methods_and_other_layers_are_scored_as_the_api_scores_them(viewer, widget, compare, qtbot):
    open_pair(viewer, widget)
    rival = 0.25 + BASE / 510  # napari stretches it, which must not change its score
    viewer.add_image(rival, name="rival"), viewer.add_image(BASE[:9], name="small")
    for row in range(2):
        widget.rivals.list.item(row).setCheckState(Qt.CheckState.Checked)
    options = {"ihs": {}, "blend": {"weight": 0.1}, "nsct-pcnn-sfla": {"evaluations": 3}}
    for name, given in options.items():
        widget.methods.forms[name].update(given)
    rows = compare(*options)

    assert set(rows) == {*options, "rival"}
    assert "'small' is 9×80" in widget.activity.message.text()
    images = {name: mf.fuse(BASE, OVERLAY, name, **given) for name, given in options.items()}
    for name, image in (images | {"rival": rival}).items():
        assert {key: rows[name][key] for key in METRICS} == pytest.approx(
            mf.score(BASE, OVERLAY, image)
        )
    for name, given in options.items():
        assert rows[name]["missed"] == mf.probe(BASE, OVERLAY, name, **given)["missed"]
    assert rows["ihs"]["missed"] == pytest.approx(0.5, abs=0.2)  # all of the overlay's
    assert math.isnan(rows["rival"]["missed"])

    widget.results.table.selectRow(0)
    best = min(rows, key=lambda name: rows[name]["mean_rank"])
    widget.keep_button.click()
    settle(widget, qtbot)
    assert len(viewer.layers) == 5
    np.testing.assert_array_equal(viewer.layers[-1].data, images[best])
    assert viewer.layers[-1].metadata["recipe"]["method"] == best


@pytest.mark.usefixtures("shown")
def test_the_grid_shows_a_volume_side_by_side_and_leaves_no_trace(viewer, widget, compare, qtbot):
    ct = mf.Volume(texture8((4, 32, 40)), "ct", affine=np.diag([3.0, 1, 1, 1]), millimetres=True)
    pet = replace(ct, data=texture8((4, 16, 20), 1), name="pet", affine=np.diag([3.0, 2, 2, 1]))
    base = add_volume(viewer, ct)
    add_volume(viewer, pet.shown(colormap="inferno"))
    viewer.add_points([[3, 5, 5]], units=base.units).visible = False
    viewer.layers.selection.active, viewer.scene.camera.zoom = base, 7
    viewer.canvas.grid.stride = 2
    qtbot.wait(50)
    before = state_of(viewer)

    compare("dwt", "ihs")
    cells = [cell for _, cell in viewer.canvas.grid.iter_viewboxes(viewer.layers) if cell]
    assert cells == [(3,), (4,), (5,), (6,)]
    assert [layer.name for layer in viewer.layers[5:]] == ["dwt", "ihs"]
    expected = mf.fuse(ct, pet.shown(colormap="inferno"), "dwt")
    np.testing.assert_allclose(viewer.layers["dwt"].data, expected.data.astype(int), atol=1)
    np.testing.assert_array_equal(viewer.layers["dwt"].extent.world, base.extent.world)
    viewer.dims.set_point(0, 9)
    widget.grid_box.click()
    settle(widget, qtbot)
    assert state_of(viewer) == before

    widget.grid_box.click()
    qtbot.waitUntil(lambda: widget.grid.is_complete)
    viewer.canvas.grid.enabled = False  # napari's own button
    qtbot.waitUntil(lambda: not widget.grid_box.isChecked())
    settle(widget, qtbot)
    assert state_of(viewer) == before

    compare("ihs")
    viewer.window.remove_dock_widget(widget)
    assert state_of(viewer) == before


@pytest.mark.parametrize("turns", [3, 5, 8, 10])
@pytest.mark.usefixtures("shown")
def test_the_grid_bears_deleting_and_closing_between_its_steps(
    viewer, widget, compare, qtbot, turns
):
    def interrupt():
        for _ in range(turns):
            widget.grid.steps._step()
        if len(viewer.layers) > 2:
            viewer.layers.pop(2)

    open_pair(viewer, widget)
    qtbot.wait(50)
    before = state_of(viewer)
    compare("ihs")
    widget.grid_box.click()
    widget.grid_box.click()  # before the old grid has gone
    settle(widget, qtbot)
    assert [layer.name for layer in viewer.layers[2:]] == ["Base: mri", "Overlay: pet", "ihs"]
    widget.grid_box.click()
    viewer.layers.pop()
    settle(widget, qtbot)
    assert state_of(viewer) == before

    widget.grid_box.click()
    interrupt()
    settle(widget, qtbot)
    widget.grid_box.click()
    widget.grid_box.click()
    interrupt()
    viewer.window.remove_dock_widget(widget)
    assert state_of(viewer) == before


def test_what_is_kept_arrives_even_if_the_widget_closes_first(viewer, widget, compare):
    open_pair(viewer, widget)
    compare("ihs", "blend")
    widget.keep_button.click()
    widget.closing()
    assert [layer.metadata["recipe"]["method"] for layer in viewer.layers[2:]] == ["ihs", "blend"]


def test_scans_in_different_frames_wait_for_the_users_word(viewer, widget, compare):
    for frame in "12":
        scan = mf.Volume(BASE, affine=np.eye(3), millimetres=True, frame_of_reference=frame)
        add_volume(viewer, scan)
    assert not compare("blend")
    assert "different frames of reference" in widget.activity.message.text()
    widget.alignment.offers["confirm"].click()
    assert not compare()
    assert "Nothing is ticked" in widget.activity.message.text()
    assert list(compare("blend")) == ["blend"]


def test_cancelling_adds_nothing_and_a_failure_costs_one_row(
    viewer, widget, compare, monkeypatch, qtbot
):
    open_pair(viewer, widget)
    started = Event()

    def endless(*_):
        while True:
            started.set(), checkpoint(), Event().wait(0.01)

    for name, tick in widget.methods.ticks.items():
        tick.setChecked(name == "dwt")
    monkeypatch.setitem(METHODS, "dwt", replace(METHODS["dwt"], fuse=endless))
    widget.compare_button.click()
    assert started.wait(60)
    widget.activity.cancel_button.click()
    assert (len(viewer.layers), widget.figure_button.isEnabled()) == (2, False)

    monkeypatch.setitem(METHODS, "dwt", replace(METHODS["dwt"], fuse=lambda *_: 1 / 0))
    assert list(compare("dwt", "blend")) == ["blend"]
    assert "'dwt' failed unexpectedly. ZeroDivisionError" in widget.activity.message.text()
    widget.results.buttons["Clear"].click()
    settle(widget, qtbot)
    assert (len(viewer.layers), widget.keep_button.isEnabled()) == (2, False)


def test_a_figure_is_saved_with_the_detail_that_was_clicked(
    viewer, widget, compare, qtbot, tmp_path, monkeypatch
):
    Image.fromarray(BASE).save(source := tmp_path / "mri.png")
    add_volume(viewer, mf.read(source)), viewer.add_image(OVERLAY, name="pet")
    compare("ihs")

    def save(path, kind=""):
        widget.figure_button.click()
        qtbot.waitUntil(widget.figure_button.isEnabled)
        [dialog] = (each for each in widget.findChildren(FigureDialog) if each.isVisible())
        area = dialog.picker.area.toRect()
        at = area.topLeft() + QPoint(area.width() // 4, area.height() * 3 // 4)
        qtbot.mouseClick(dialog.picker, Qt.MouseButton.LeftButton, pos=at)
        qtbot.keyClick(dialog.picker, Qt.Key.Key_Right)
        dialog.zoom.setValue(4)
        assert (*dialog.inset.centre, dialog.inset.zoom) == pytest.approx((0.75, 0.26, 4), abs=3e-3)
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), kind))
        dialog.save_button.click()
        qtbot.waitUntil(widget.figure_button.isEnabled)
        return widget.activity.message.text()

    assert save(tmp_path / "fig. 1", "SVG (*.svg)").startswith("Saved")
    svg = ElementTree.parse(tmp_path / "fig. 1.svg")
    assert [each.text for each in svg.iterfind(".//{*}text")] == ["(a) mri", "(b) pet", "(c) ihs"]
    assert len(svg.findall(".//{*}image")) == 6
    assert "is an input" in save(source)

    viewer.dims.transpose()
    viewer.scene.camera.orientation2d = "up", "right"
    viewer.scene.camera.center = 0, 70, 10
    view = view_of(viewer, widget.comparison.base)
    assert (view.point, view.axes, view.reversed) == ([10, 70], (-1, -2), (True, False))


def test_an_installed_method_is_in_the_widgets(viewer, dock, tmp_path, monkeypatch, request):
    look_for_methods_in(install_example(tmp_path), monkeypatch)
    widget, compare = map(request.getfixturevalue, ("widget", "compare"))
    open_pair(viewer, widget)
    widget.methods.forms["brightest"].gain.value = 0.5
    assert compare("brightest")["brightest"]["options"] == "gain=0.5"
    for name in ("Fuse", "Batch"):
        other = dock(name)
        assert any(box.findText("brightest") > 0 for box in other.findChildren(QComboBox))


def test_ranks_share_ties_put_undefined_values_last_and_are_exported(qtbot):
    values = np.random.default_rng(0).integers(0, 4, (5, len(METRICS))).astype(float)
    values[0, 0] = math.nan
    qtbot.addWidget(table := MetricTable())
    table.show_ranks()
    for run, missed in enumerate([0.5, math.nan, 0.25, 0.125, 1]):
        row = {"method": str(run), "base": "", "overlay": "", "options": "", "seconds": 1.0}
        row |= dict(zip(METRICS, values[run].tolist(), strict=True))
        table.add_run(row | {"missed": missed, "lesions": 8})
    ranks = rankdata(-np.nan_to_num(values, nan=-1), axis=0)

    table.copy()
    copied = list(csv.DictReader(io.StringIO(QApplication.clipboard().text()), delimiter="\t"))
    order = [int(row["method"]) for row in copied]
    assert [float(row["mean_rank"]) for row in copied] == pytest.approx(ranks.mean(1)[order])
    assert (np.diff(ranks.mean(1)[order]) >= 0).all()
    assert table.item(order.index(0), 2).text() == "– (5)"
    assert table.item(order.index(1), 3).text() == f"{values[1, 1]:.3f} ({ranks[1, 1]:g})"
    assert [order[row] for row in range(5) if table.item(row, 0).font().bold()] == [3]
