import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

from napari_medfuse.geometry.registration_climb import climb, rigid
from napari_medfuse.geometry.registration_images import Field, Grey
from napari_medfuse.geometry.registration_score import Scorer

BINS = 8


def case(ndim, seed):
    """Two related images on unlike grids, places in the first, and a pose."""
    random = np.random.default_rng(seed)
    values = ndimage.gaussian_filter(random.random((12, 14, 16)[:ndim]), 1.5)
    values = (values - values.min()) / np.ptp(values)
    *affines, pose = np.eye(ndim + 1) + np.pad(
        random.normal(0, 0.03, (3, ndim, ndim + 1)), [(0, 0), (0, 1), (0, 0)]
    )
    small, large = map(Grey, [values.shape] * 2, affines, [values, 1 - values**2])
    return small, large, small.random_indices(3000, random), pose


def sampled(small, large, indices, pose):
    """Both images' values, and which points lie in the larger."""
    to_large = np.linalg.solve(large.affine, pose @ small.affine)
    places = to_large[:-1, :-1] @ indices + to_large[:-1, -1:]
    return (
        ndimage.map_coordinates(small.values, indices, order=1),
        ndimage.map_coordinates(large.values, places, order=1, mode="nearest"),
        (abs(places.T + 0.5 - np.divide(large.shape, 2)) < np.divide(large.shape, 2)).all(1),
    )


@given(st.sampled_from([2, 3]), st.integers(0, 999))
def test_the_score_is_corrected_mutual_information_times_the_root_of_the_overlap(ndim, seed):
    small, large, indices, pose = case(ndim, seed)
    pose[0, -1] += 3
    first, second, inside = sampled(small, large, indices, pose)
    joint = np.histogram2d(first[inside], second[inside], BINS, [(0, 1)] * 2)[0]
    of_first, of_second, of_both = (
        stats.entropy(counts) + (np.count_nonzero(counts) - 1) / (2 * inside.sum())
        for counts in (joint.sum(1), joint.sum(0), joint.ravel())
    )
    expected = (of_first + of_second - of_both) * np.sqrt(inside.mean())
    assert Scorer(small, large, indices, bins=BINS)(pose[None]) == pytest.approx([expected])


@given(st.sampled_from([2, 3]), st.integers(0, 999))
def test_the_gradient_points_as_differences_of_the_smoothed_information_do(ndim, seed):
    small, large, indices, pose = case(ndim, seed)
    indices = 4 + indices / 4  # away from the edges

    def information(pose):
        first, second, _ = sampled(small, large, indices, pose)
        distances = abs(second[:, None] * BINS - (np.arange(-1, BINS + 1) + 0.5))
        spline = np.where(distances < 0.5, 0.75 - distances**2, (1.5 - distances).clip(0) ** 2 / 2)
        joint = np.eye(BINS)[(first * BINS).astype(int)].T @ spline
        return stats.entropy(joint.sum(0)) - stats.entropy(joint.ravel())

    steps = 1e-8 * np.eye((ndim + 1) ** 2)[: -ndim - 1].reshape(-1, ndim + 1, ndim + 1)
    rises = [information(pose + pose @ step) - information(pose - pose @ step) for step in steps]
    found = Scorer(small, large, indices, bins=BINS).gradients(pose[None]).ravel()
    np.testing.assert_allclose(
        found / np.linalg.norm(found), rises / np.linalg.norm(rises), atol=1e-3
    )


@pytest.mark.parametrize("shift", [100, -1e30, 1e300, np.inf, np.nan])
def test_a_pose_with_no_overlap_scores_nothing_and_stays(shift):
    small, large, indices, pose = case(3, 0)
    pose[1, -1] = shift
    scorer = Scorer(small, large, indices, bins=BINS)
    with np.errstate(invalid="ignore"):
        assert scorer(pose[None]) == [0]
        climbed = climb(scorer, pose[None], 1, 3, affine=False)
    if np.isfinite(shift):
        np.testing.assert_array_equal(climbed, [pose])


@given(st.tuples(*[st.floats(-2, 2)] * 3))
def test_angles_make_scipys_rotation(angles):
    about_each_axis = np.multiply(angles[::-1], [-1, 1, -1])
    expected = Rotation.from_rotvec(about_each_axis).as_matrix()
    found = rigid(np.zeros((1, 3)), np.array([angles]))
    np.testing.assert_allclose(found[0, :3, :3], expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(4, 9), (5, 4, 7)])
def test_random_places_fill_each_cell_equally(shape):
    cells, field = np.subtract(shape, 1), Field(shape, np.eye(len(shape) + 1))
    indices = field.random_indices(50 * cells.prod(), np.random.default_rng(0))
    assert (np.histogramdd(indices.T, list(map(np.arange, shape)))[0] == 50).all()
    assert min(stats.kstest(axis % 1, "uniform").pvalue for axis in indices) > 0.01
