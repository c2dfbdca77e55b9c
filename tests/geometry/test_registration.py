import subprocess
import sys
import threading

import dask.array as da
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

import napari_medfuse as mf
from napari_medfuse import progress
from napari_medfuse.devices import allowed_threads
from napari_medfuse.geometry.registration_images import Field, Grey, shrink
from registration import PAIRS, landmark_error, offsets_after_move, spacing


def matrix(linear, shift):
    result = np.eye(len(shift) + 1)
    result[:-1, :-1], result[:-1, -1] = linear, shift
    return result


def turn(*degrees):
    """A 2D rotation from one angle, or a 3D one from three."""
    if len(degrees) == 1:
        return Rotation.from_euler("z", degrees[0], degrees=True).as_matrix()[:2, :2]
    return Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()


def corner_error(found, true, shape):
    corners = np.reshape(np.meshgrid(*[(0, size - 1) for size in shape], 1), (len(shape) + 1, -1))
    return np.linalg.norm((found - true) @ corners, axis=0).max()


def phantom(modality):
    return ndimage.gaussian_filter(mf.sample(modality).data, 1.5)[::4, ::4]


def scan(values, affine, shape):
    """`values` as seen by a grid whose true position among their indices is `affine`."""
    return ndimage.affine_transform(values, affine, output_shape=shape, order=1, mode="nearest")


@pytest.fixture(scope="module")
def blobs():
    noise = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(40, 48, 48)), 3)
    return noise / noise.std()


TRUE_2D = matrix(turn(20), [22, -18])


@pytest.fixture(scope="module")
def pair():
    return phantom("MRI"), scan(phantom("CT"), TRUE_2D, (90, 100))


def test_plain_arrays_register_in_pixels_the_same_way_each_time(pair, capfd):
    first, second = mf.register(*pair), mf.register(*pair)
    assert first.data is pair[1]
    assert corner_error(first.affine, TRUE_2D, first.grid) < 1
    np.testing.assert_array_equal(first.affine, second.affine)
    assert capfd.readouterr() == ("", "")


def test_only_the_position_and_its_frame_change(pair):
    place = matrix(2 * np.eye(2), [500, -300])
    fixed = mf.Volume(pair[0], affine=place, millimetres=True, frame_of_reference="1.2")
    moving = mf.Volume(
        pair[1], "ct", affine=np.diag([2, 2, 1]), frame_of_reference="3.4", modality="CT"
    ).shown(window=(0, 80))
    result = mf.register(fixed, moving)
    assert corner_error(result.affine, place @ TRUE_2D, result.grid) < 2
    assert (result.frame_of_reference, result.millimetres) == ("1.2", True)
    assert (result.name, result.modality, result.display) == ("ct", "CT", moving.display)


def test_affine_recovers_scale_and_shear():
    true = matrix(turn(-10) @ [[1.12, 0.06], [0, 0.92]], [-12, 10])
    result = mf.register(phantom("MRI"), scan(phantom("CT"), true, (96, 96)), "affine")
    assert corner_error(result.affine, true, result.grid) < 1.5


def test_affine_recovers_scale_and_shear_in_a_volume(blobs):
    true = matrix(turn(6, -9, 4) @ [[1.08, 0.05, 0], [0, 0.93, -0.04], [0, 0, 1.05]], [8, 7, 5])
    result = mf.register(blobs, np.cos(scan(blobs, true, (24, 32, 32))), "affine")
    assert corner_error(result.affine, true, result.grid) < 0.5


def test_a_coarse_pet_in_colour_with_missing_values_finds_its_mri():
    true = matrix(2 * turn(-12), [-8, 12])
    pet = scan(phantom("PET"), true, (48, 48))[..., None] * [0.1, 1, 0.5]
    pet[:3], pet[20, 20], pet[30, 30] = np.nan, np.inf, -np.inf
    result = mf.register(phantom("MRI"), mf.Volume(pet, affine=np.diag([2, 2, 1])))
    assert corner_error(result.affine, true, result.grid) < 2


def test_single_slices_register_within_their_planes(pair):
    place = matrix(turn(20, 70, -10) @ np.diag([5, 1, 1]), [10, 20, 30])
    # Stored mirrored, and in another plane.
    mirror = matrix(np.diag([1, 1, -1]), [0, 0, 99])
    start = matrix(turn(25, 60, -10) @ np.diag([5, 1, 1]), [-40, 0, 5]) @ mirror
    result = mf.register(
        mf.Volume(pair[0][None], affine=place), mf.Volume(pair[1][None, :, ::-1], affine=start)
    )
    in_plane = np.eye(4)
    in_plane[1:, 1:] = TRUE_2D
    assert corner_error(result.affine, place @ in_plane @ mirror, result.grid) < 1


def test_a_lazy_series_on_a_flipped_sheared_grid_keeps_its_time_axis(blobs):
    true = matrix(turn(5, -8, 4) @ [[1.5, 0.3, 0], [0, -1, 0], [0, 0, 1]], [2, 38, 6])
    frame = np.cos(scan(blobs, true, (16, 30, 32)))  # another contrast, and not a monotonic one
    noise = np.random.default_rng(0).normal(0, 50, frame.shape)  # it cancels only in the mean
    start = np.diag([2.0, 1, 1, 1, 1])
    start[1:, 1:] = matrix(turn(10, 12, -9), [300, -20, 8]) @ true
    series = mf.Volume(da.from_array(np.stack([frame + noise, frame - noise])), affine=start)
    result = mf.register(blobs, series)
    assert result.data is series.data
    assert corner_error(result.affine[1:, 1:], true, frame.shape) < 0.5
    np.testing.assert_array_equal([result.affine[0], result.affine[:, 0]], [start[0], start[0]])


def test_an_aligned_thin_slab_stays_where_it_is(blobs):
    place = matrix(np.eye(3), [18, 0, 0])
    result = mf.register(mf.Volume(-blobs[18:22], affine=place), blobs)
    assert corner_error(result.affine, np.eye(4), blobs.shape) < 0.5


def test_shrinking_in_blocks_keeps_a_spot_in_its_place():
    data = np.zeros((131, 258, 259), np.uint8)  # more than one block
    data[96:112, 40:56, 200:216] = 200
    affine = matrix(np.diag([1, -1, 1]), [5, 6, 7])
    grey = shrink(mf.Volume(data), Field(data.shape, affine), 2, blurred=False)
    assert grey.shape == (65, 129, 129)
    centre = grey.world(np.array(ndimage.center_of_mass(grey.values)))
    np.testing.assert_allclose(centre, [108.5, -41.5, 214.5], atol=0.05)


@given(st.tuples(st.integers(40, 70), st.integers(40, 70)), st.floats(1, 4), st.floats(-180, 180))
def test_a_level_of_the_pyramid_keeps_a_ramp_in_its_place(shape, step, angle):
    affine = matrix(turn(angle) @ np.diag([1, -0.7]), [9, -4])
    ramp = np.indices(shape, np.float32).sum(0)
    level = Grey(shape, affine, ramp).at_spacing(step)
    middle = np.array(level.shape) // 2
    index = np.linalg.solve(affine, level.affine @ [*middle, 1])[:2]
    assert level.values[tuple(middle)] == pytest.approx(index.sum(), abs=1e-3)


IMAGE = np.random.default_rng(0).random((16, 16))


@pytest.mark.parametrize(
    ("moving", "options", "message"),
    [
        (np.full((16, 16), 0.1), {}, "'moving' has one value"),
        (np.full((16, 16), np.nan), {}, "'moving' has one value"),
        (np.stack([IMAGE] * 8), {}, "16×16 and 'moving' is 8×16×16"),
        (np.stack([IMAGE] * 2), {}, "'moving' is 2×16×16, which is too thin"),
        (IMAGE[:1], {}, "too thin"),
        (mf.Volume(IMAGE, affine=np.diag([1e3, 1e3, 1])), {}, "All of 'fixed' fits within"),
        (IMAGE, {"transform": "bspline"}, "no transform 'bspline'"),
        (IMAGE, {"seed": -1}, "seed is -1"),
    ],
)
def test_what_cannot_be_registered_is_explained(moving, options, message):
    with pytest.raises(mf.MedfuseError, match=message):
        mf.register(IMAGE, moving, **options)


def test_the_number_of_threads_changes_nothing(pair, monkeypatch):
    found = []
    for count in (1, 2, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda count=count: count)
        found.append(mf.register(*pair, "affine", seed=5).affine)
    np.testing.assert_array_equal(found[1:], [found[0]] * 2)


@pytest.mark.parametrize(("limit", "count"), [("1", 1), ("3", 3), ("99", 8), ("", 8), ("0", 8)])
def test_without_torch_the_environment_limits_the_threads(monkeypatch, limit, count):
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 8)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert allowed_threads() == count


def test_registering_loads_neither_torch_nor_simpleitk():
    script = (
        "import sys, numpy, napari_medfuse as mf; mf.register(numpy.eye(16), numpy.eye(16))"
        "; sys.exit(', '.join({'torch', 'SimpleITK'} & set(sys.modules)) or 0)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("when", [0.1, 0.3, 0.5, 0.65, 0.9])
def test_cancelling_stops_every_thread_at_once(pair, monkeypatch, when):
    class Cancelled(BaseException):
        pass

    def watcher(done, stage):
        if done > when:
            stages.append(stage)
            raise Cancelled

    stages, before = [], set(threading.enumerate())
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    with progress.watched(watcher), pytest.raises(Cancelled):
        mf.register(*pair)
    assert stages == ["Registering"]
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("index", [0, 1], ids=["two visits", "78 cm and 35 degrees"])
def test_real_scans_meet_their_landmarks(scans, expected, index):
    case = expected["registration"][index]
    fixed, moving = mf.read(scans / case["fixed"]), mf.read(scans / case["moving"])
    assert landmark_error(case, fixed, moving) < case["tolerance_mm"]


@pytest.mark.parametrize(("name", "order"), [("brain-flair-t1", 1), ("sts001-ct-pet", -1)])
def test_a_known_move_of_a_real_scan_is_undone(scans, name, order):
    pair = [mf.read(scans / path) for path in PAIRS[name][::order]]
    voxel = max(spacing(volume).max() for volume in pair)
    assert np.linalg.norm(offsets_after_move(*pair, seed=7), axis=0).mean() < voxel
