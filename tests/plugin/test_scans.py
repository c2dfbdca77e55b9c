"""Volumes in the viewer: opening, the cursor, filling in, and saving."""

import threading
import time
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from napari.layers._source import layer_source
from qtpy.QtWidgets import QFileDialog
from scipy.spatial.transform import Rotation

import napari_medfuse as mf
from dropping import drop, files, held, wait_until_idle
from images import texture, texture8
from napari_medfuse.methods import METHODS
from napari_medfuse.plugin.files import get_reader, write_image
from napari_medfuse.plugin.layers import add_volume
from napari_medfuse.progress import checkpoint


def placed(spacing, degrees=0):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("y", degrees, degrees=True).as_matrix() * spacing
    affine[:3, 3] = -300, 10, 20
    return affine


def study(degrees=0):
    hu = (400 * texture((8, 48, 56)) - 160).astype(np.int16)
    hu[0, 0, 0] = -1000
    suv = np.float32(9 * texture((8, 24, 28), 1))
    scan = {"millimetres": True}
    return (
        mf.Volume(hu, "ct", affine=placed((3, 1, 1), degrees), modality="CT", units="HU", **scan),
        mf.Volume(suv, "pet", affine=placed((3, 2, 2)), modality="PT", units="SUVbw", **scan),
    )


@pytest.fixture
def folder(tmp_path):
    ct, pet = study()
    for name, volume in (
        ("a_pet", pet),
        ("b_t1", replace(pet, modality="MR", units=None)),
        ("c_ct", ct),
    ):
        mf.write(volume, tmp_path / "study" / f"{name}.nii.gz")
    return tmp_path / "study"


@pytest.fixture
def save_as(widget, qtbot, monkeypatch):
    def save_as(path, kind):
        def answer(parent, title, name, filters):
            return str(path), next(each for each in filters.split(";;") if each.startswith(kind))

        monkeypatch.setattr(QFileDialog, "getSaveFileName", answer)
        widget.save_button.click()
        wait_until_idle(widget, qtbot)
        return widget.activity.message.text()

    return save_as


def under_cursor(viewer, layer, world):
    viewer.dims.point = world
    return layer.get_value(world, world=True)


def test_every_probe_has_its_value_under_the_cursor(viewer, scans, expected):
    for key, series in expected["series"].items():
        viewer.layers.clear()
        [(data, arguments, _)] = get_reader(path := str(scans / key))(path)
        layer = viewer.add_image(data, **arguments)
        assert [str(unit) for unit in layer.units[-3:]] == ["millimeter"] * 3
        for probe in series["probes"]:
            values = probe.get("values_by_time", [probe.get("suvbw", probe["value"])])
            for frame, value in enumerate(values):
                world = (frame, *probe["lps_mm"][::-1])[-layer.ndim :]
                tolerance = series["tolerance_if_resampled"] if "uneven" in key else 0
                error = abs(under_cursor(viewer, layer, world) - value)
                assert error <= tolerance + 1e-3 * abs(value) + 2e-3, (key, probe)


def test_a_dropped_study_opens_its_likeliest_pair_and_lists_the_rest(viewer, widget, folder, qtbot):
    drop(widget, files(folder))
    wait_until_idle(widget, qtbot)
    assert held(widget) == [layer.name for layer in viewer.layers] == ["c_ct", "a_pet"]
    assert (viewer.layers[1].colormap.name, viewer.dims.axis_labels) == ("inferno", ("z", "y", "x"))
    assert viewer.scene.camera.orientation == ("away", "down", "right")

    widget.picker.base.presets["Lung"].click()
    assert viewer.layers[0].contrast_limits == [-1350, 150]
    assert not widget.picker.overlay.presets["Lung"].isVisibleTo(widget)

    choices = widget.picker.overlay.choices
    assert choices.itemText(2) == "Open b_t1, 8×24×28"
    choices.activated.emit(2)
    wait_until_idle(widget, qtbot)
    assert (held(widget), choices.count()) == (["c_ct", "b_t1"], 3)


def test_a_real_study_from_drop_to_dicom(viewer, widget, run, save_as, scans, qtbot, tmp_path):
    drop(widget.picker.base, files(scans / "sts002_dicom"))
    wait_until_idle(widget, qtbot)
    run("blend")
    save_as(tmp_path / "fused", "DICOM")
    ct, pet = (mf.read(scans / "sts002_dicom", series) for series in ("CT", "PET"))
    saved = mf.read(tmp_path / "fused")
    assert np.quantile(abs(saved.data - mf.fuse(ct, pet, "blend").data.astype(int)), 0.999) <= 1
    assert saved.origin.dicom_header.StudyInstanceUID == ct.origin.dicom_header.StudyInstanceUID
    shown = str([(layer.name, layer.metadata) for layer in viewer.layers])
    assert ct.origin.dicom_header.PatientID not in shown
    assert ct.frame_of_reference not in shown


def test_save_takes_the_selected_fusion_and_replaces_only_what_was_asked_about(
    viewer, widget, run, save_as, tmp_path
):
    viewer.add_image(texture8()), viewer.add_image(texture8(seed=1))
    assert not widget.save_button.isEnabled()
    first, second = run("blend"), run("dwt")
    viewer.layers.selection.active = first
    save_as(tmp_path / "a", "PNG")
    np.testing.assert_array_equal(mf.read(tmp_path / "a.png").data, first.data)
    viewer.layers.selection.clear()
    assert "exists already" in save_as(tmp_path / "a", "PNG")
    save_as(tmp_path / "a.png", "NIfTI")
    np.testing.assert_array_equal(mf.read(tmp_path / "a.png").data, second.data)


@pytest.mark.usefixtures("window")
def test_a_scan_that_napari_opened_itself_is_read_again(viewer, widget, run, folder):
    with layer_source(path=str(folder / "c_ct.nii.gz"), reader_plugin="napari"):
        misread = viewer.add_image(study()[0].data)
    add_volume(viewer, study()[1])
    run()
    assert "without its position" in widget.activity.message.text()
    assert not misread.visible
    np.testing.assert_allclose(run().translate, (-300, 10, 20))


@pytest.mark.parametrize("degrees", [0, 20])
@pytest.mark.usefixtures("shown")
def test_the_cursor_gives_both_real_values_and_the_bar_the_scale(viewer, widget, run, degrees):
    ct, pet = study(degrees)
    add_volume(viewer, ct), add_volume(viewer, pet.shown(window=(0, 8), colormap="inferno"))
    fused = run()
    world = (ct.affine @ (4, 20, 10, 1))[:3]
    suv = pet.data[tuple(np.floor(np.linalg.solve(pet.affine, [*world, 1])[:3] + 0.5).astype(int))]
    text = viewer.canvas.overlays.text
    assert not text.visible
    viewer.cursor.position = tuple(world)
    assert (text.text, text.visible) == (f"ct: {ct.data[4, 20, 10]} HU\npet: SUV {suv:.4g}", True)
    assert widget.legend.bar.labels() == ["0", "2", "4", "6", "SUV 8"]
    bar = widget.legend.bar.grab().toImage()
    assert bar.pixelColor(bar.width() - 1, 2).name() == "#fcffa4"  # the top of inferno
    cover = viewer.add_image(ct.data, units="mm")
    assert (text.text, text.visible, widget.legend.isVisibleTo(widget)) == ("", False, False)
    cover.visible = False
    assert widget.legend.isVisibleTo(widget)
    fused.visible = False
    assert not widget.legend.isVisibleTo(widget)


@pytest.mark.usefixtures("window")
def test_an_oblique_scan_shows_upright_but_fuses_and_saves_its_own_voxels(viewer, run, tmp_path):
    ct, pet = study(20)
    layer, _ = add_volume(viewer, ct), add_volume(viewer, pet)
    layer.translate += (0, 4, 0)
    moved = replace(ct, affine=ct.affine + np.outer((0, 4, 0, 0), (0, 0, 0, 1)))
    fused, expected = run(), mf.fuse(moved, pet, "nsct-max")
    for order in ((0, 1, 2), (1, 0, 2), (2, 0, 1)):
        viewer.dims.order, world = order, tuple((moved.affine @ (5, 30, 12, 1))[:3])
        assert under_cursor(viewer, layer, world) == ct.data[5, 30, 12]
        assert under_cursor(viewer, fused, world) == pytest.approx(
            expected.data[5, 30, 12], abs=1e-4
        )

    layer.save(str(tmp_path / "ct.nii.gz"), plugin="napari-medfuse")
    saved = nibabel.load(tmp_path / "ct.nii.gz")
    np.testing.assert_array_equal(saved.get_fdata().T, ct.data)
    np.testing.assert_allclose(
        saved.affine @ (12, 30, 5, 1), (-world[2], -world[1], world[0], 1), atol=1e-3
    )


@pytest.mark.usefixtures("window")
def test_save_keeps_the_recipe_spares_the_inputs_and_replays(
    viewer, widget, run, folder, qtbot, monkeypatch
):
    viewer.open([folder / "c_ct.nii.gz", folder / "a_pet.nii.gz"], plugin="napari-medfuse")
    fused, before = run("nsct-pcnn"), (folder / "a_pet.nii.gz").read_bytes()
    with pytest.raises(mf.MedfuseError, match="exists already"):
        fused.save(str(folder / "a_pet.nii.gz"), plugin="napari-medfuse")
    assert (folder / "a_pet.nii.gz").read_bytes() == before
    fused.save(str(folder / "fused.nrrd"), plugin="napari-medfuse")
    assert write_image(str(folder / "bare"), *fused.as_layer_data_tuple()[:2])[0].endswith(
        ".nii.gz"
    )

    viewer.layers["c_ct"].contrast_limits = 0, 80
    widget.chooser.method.setCurrentText("lgca-cae")
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(folder / "fused.nrrd"), ""))
    widget.replay_button.click()
    wait_until_idle(widget, qtbot)
    assert len(viewer.layers) == 4
    np.testing.assert_array_equal(viewer.layers[-1].data, fused.data)


@pytest.fixture
def paced(viewer, widget, monkeypatch):
    """A run on white slices that fuses one more for each release of the semaphore."""
    allowed = threading.Semaphore(0)

    def waiting(base, *_):
        while not allowed.acquire(blocking=False):
            checkpoint()
            time.sleep(0.005)
        return base

    monkeypatch.setitem(METHODS, "lgca-cae", replace(METHODS["lgca-cae"], fuse=waiting))
    monkeypatch.setattr("napari_medfuse.pipeline.fusing.chunk_size", lambda *_: 1)
    widget.chooser.method.setCurrentText("lgca-cae")
    for name in "ab":
        viewer.add_image(np.ones((9, 20, 20)), name=name, scale=(2, 1, 1))
    viewer.dims.set_current_step(0, 6)
    widget.fuse_button.click()
    yield allowed
    widget.activity.cancel()


def filled(viewer):
    return (
        np.flatnonzero(viewer.layers[-1].data[:, 0, 0]).tolist() if len(viewer.layers) > 2 else []
    )


def test_the_slice_on_screen_comes_first_and_the_rest_follows_the_slider(
    viewer, widget, paced, qtbot
):
    qtbot.waitUntil(lambda: len(viewer.layers) == 3)
    layer = viewer.layers[-1]
    qtbot.wait(120)
    assert not layer.visible  # it would hide the sources with black
    paced.release()
    qtbot.waitUntil(lambda: layer.visible)
    assert filled(viewer) == [6]
    assert (layer.name, "recipe" in layer.metadata) == ("Fusing a + b (lgca-cae)", False)
    viewer.dims.set_current_step(0, 2)
    qtbot.waitSignal(widget.activity.job.progressed, timeout=120_000).wait()
    paced.release(2)  # slice 7 was begun already
    qtbot.waitUntil(lambda: layer.get_value((4, 5, 5), world=True) == 1)
    assert filled(viewer) == [2, 6, 7]
    paced.release(6)
    wait_until_idle(widget, qtbot)
    assert (layer.name, "recipe" in layer.metadata, layer.data.min()) == (
        "a + b (lgca-cae)",
        True,
        1,
    )


@pytest.mark.usefixtures("window")
@pytest.mark.parametrize("how", ["cancel", "delete", "close"])
@pytest.mark.parametrize("slices", [[], [6]])
def test_a_half_filled_layer_never_stays(viewer, widget, paced, qtbot, how, slices):
    for _ in slices:
        paced.release()
    qtbot.waitUntil(lambda: len(viewer.layers) == 3 and filled(viewer) == slices)
    {
        "cancel": widget.activity.cancel_button.click,
        "delete": viewer.layers.pop,
        "close": lambda: viewer.window.remove_dock_widget(widget),
    }[how]()
    assert widget.fuse_button.isEnabled()
    assert [layer.name for layer in viewer.layers] == ["a", "b"]


def test_a_pet_dropped_before_its_ct_becomes_the_overlay(widget, folder, qtbot):
    for name in ("a_pet", "c_ct"):
        drop(widget, files(folder / f"{name}.nii.gz"))
        wait_until_idle(widget, qtbot)
    assert held(widget) == ["c_ct", "a_pet"]


@pytest.mark.usefixtures("window")
def test_the_reader_opens_a_folder_around_a_damaged_file(viewer, widget, folder):
    (folder / "d_cut.nii.gz").write_bytes((folder / "c_ct.nii.gz").read_bytes()[:2000])
    layers = viewer.open(folder, plugin="napari-medfuse")
    assert [layer.name for layer in layers] == ["b_t1", "c_ct", "a_pet"]
    assert held(widget) == ["c_ct", "a_pet"]
    assert layers[1].contrast_limits_range == [-1000, 240]


def test_a_picture_on_a_scan_waits_to_be_placed(viewer, widget, run):
    add_volume(viewer, study()[0]), viewer.add_image(texture())
    run()
    assert "the overlay has no position" in widget.activity.message.text()
    assert widget.alignment.offers["fit"].isVisibleTo(widget)


def test_a_large_oblique_scan_gets_a_coarser_level_for_the_3d_view(viewer, run, monkeypatch):
    monkeypatch.setattr("napari_medfuse.plugin.layers._MOST_IN_3D", 10_000)
    ct, pet = study(20)
    layer, _ = add_volume(viewer, ct), add_volume(viewer, pet)
    fine, coarse = layer.data
    assert coarse.size < 10_000 < fine.size
    for corner in (0, 1):
        ends = [
            view.affine @ [*(corner * np.array(view.shape) - 0.5), 1] for view in (fine, coarse)
        ]
        np.testing.assert_allclose(*ends)
    np.testing.assert_allclose(run().data[0].original.data, mf.fuse(ct, pet, "nsct-max"), atol=1e-4)
    viewer.dims.ndisplay = 3
    assert layer.data_level == 1
