from dataclasses import replace

import numpy as np
import pytest

import napari_medfuse as mf
from dropping import held, wait_until_idle
from images import texture8
from napari_medfuse.plugin.layers import add_volume


@pytest.fixture
def two_visits(viewer):
    """One head in two frames of reference, 9 mm apart by its headers."""
    first = mf.Volume(
        mf.sample("MRI").data[::3, ::3], "one", affine=np.diag([2, 2, 1]), millimetres=True
    )
    shifted = first.affine + np.outer((9, -6, 0), (0, 0, 1))
    add_volume(viewer, replace(first, frame_of_reference="1.1"))
    add_volume(viewer, replace(first, name="two", affine=shifted, frame_of_reference="1.2"))


def test_different_frames_wait_for_the_user_to_confirm(viewer, widget, run, two_visits):
    assert widget.alignment.notice.isVisibleTo(widget)
    run()
    assert "different frames of reference" in widget.activity.message.text()
    assert len(viewer.layers) == 2
    widget.alignment.offers["confirm"].click()
    assert not widget.alignment.notice.isVisibleTo(widget)
    assert run().name == "one + two (nsct-max)"


def test_register_adds_a_moved_copy_and_settles_the_frames(viewer, widget, two_visits, qtbot):
    widget.alignment.offers["register"].click()
    assert widget.activity.cancel_button.isVisibleTo(widget)
    wait_until_idle(widget, qtbot)
    assert held(widget) == ["one", "two registered"]
    assert viewer.layers["two registered"].data_to_world((60, 70)) == pytest.approx(
        (120, 140), abs=1
    )
    assert viewer.layers["two"].data_to_world((60, 70)) == (129, 134)
    qtbot.waitUntil(lambda: viewer.layers[-1].name == "Alignment: checkerboard")
    assert widget.aligning.isExpanded()
    assert not widget.alignment.notice.isVisibleTo(widget)


def test_pictures_of_different_sizes_are_fitted_in_one_click(viewer, widget, qtbot):
    base = viewer.add_image(texture8((48, 56)))
    viewer.add_image(texture8((12, 28)), colormap="red")
    assert "48×56 and 12×28" in widget.alignment.notice_text.text()
    widget.alignment.offers["fit"].click()
    wait_until_idle(widget, qtbot)
    fitted = widget.picker.overlay.layer
    for corner, own in (((-0.5, -0.5), (-0.5, -0.5)), ((47.5, 55.5), (11.5, 27.5))):
        assert fitted.data_to_world(own) == pytest.approx(base.data_to_world(corner))
    assert (fitted.colormap.name, widget.alignment.notice.isVisibleTo(widget)) == ("red", False)


@pytest.fixture
def check(viewer, widget):
    """A grey cube under a white one that fills the last half of each axis but the first."""
    white = np.zeros((16, 32, 32), np.uint8)
    white[:, 16:, 16:] = 255
    viewer.add_image(np.full((16, 32, 32), 100, np.uint8), name="grey")
    viewer.add_image(white, name="white")

    def show(name):
        widget.alignment.check.setCurrentText(name)
        return viewer.layers[-1]

    return show


def test_the_checkerboard_alternates_in_any_plane_and_follows_the_window(viewer, check):
    layer = check("Checkerboard")
    assert layer.data[3][20, 16::4, 0].tolist() == [255, 100, 255, 100]
    assert layer.data[:, 20][::2, 16, 0].tolist() == [100, 255] * 4
    viewer.layers["grey"].contrast_limits = 0, 200
    assert layer.data[3][0, 0, 0] == 128
    viewer.dims.ndisplay = 3
    assert not layer.data[:].any()


def test_edges_outline_the_overlay_on_the_base(check):
    row = check("Edges").data[3][28].astype(int)
    assert set(np.flatnonzero(row[:, 1] > row[:, 0])) in ({15}, {16}, {15, 16})
    assert row[[2, 30]].tolist() == [[100] * 3] * 2


def test_flicker_alternates_and_every_check_cleans_up(viewer, widget, check, qtbot, run):
    layer = check("Flicker")
    for value in (100, 255, 100):
        qtbot.waitUntil(lambda value=value: layer.get_value((7, 20, 20))[0] == value)
    assert widget.picker.base.choices.count() == 2
    check("Edges")
    viewer.layers.pop()
    qtbot.waitUntil(lambda: widget.alignment.check.currentText() == "Off")
    check("Edges")
    run()
    assert [layer.name for layer in viewer.layers] == ["grey", "white", "grey + white (nsct-max)"]


def test_a_large_check_is_painted_in_the_background(viewer, widget, qtbot):
    for values in ((10, 20), (110, 120)):
        viewer.add_image(np.uint8(values)[:, None, None] * np.ones((2, 400, 400), np.uint8))

    def wait_for(value):
        qtbot.waitUntil(
            lambda: viewer.layers[-1].get_value((viewer.dims.point[0], 9, 9))[0] == value
        )

    widget.alignment.check.setCurrentText("Flicker")
    assert not viewer.layers[-1].get_value((0, 9, 9)).any()
    wait_for(10), wait_for(110)
    viewer.dims.set_point(0, 1)
    wait_for(20), wait_for(120)
    viewer.layers[0].contrast_limits = 0, 51
    wait_for(100)
    viewer.dims.set_point(0, 0)
    viewer.layers.pop()  # while it is painted
    qtbot.waitUntil(lambda: widget.alignment.check.currentText() == "Off")
    qtbot.wait(100)
    assert len(viewer.layers) == 2


def test_the_check_moves_with_the_base(viewer, check, qtbot):
    check("Edges")
    viewer.layers["grey"].translate = 0, 5, 5
    qtbot.waitUntil(lambda: viewer.layers[-1].translate.tolist() == [0, 5, 5])
    assert len(viewer.layers) == 3
