import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import napari_medfuse as mf
from napari_medfuse.geometry.blur import gaussian
from napari_medfuse.geometry.interpolation import at_points, on_curve, on_plane
from napari_medfuse.geometry.resample import Resampler

SEEDS = st.integers(0, 10**6)
FLOATS = st.sampled_from([np.float32, np.float64])
WILD = [np.nan, np.inf, -np.inf, 1e300, -1e300, 2.0**63, 2.0**32, -(2.0**31)]


def by_scipy(values, places):
    sampled = ndimage.map_coordinates(values.astype(float), places, order=1, mode="nearest")
    ends = np.reshape(values.shape, (-1, *[1] * (places.ndim - 1))) - 0.5
    return np.where(((places >= -0.5) & (places < ends)).all(0), sampled, np.nan)


def places_of(transform, shape):
    return np.tensordot(transform, [*np.indices(shape), np.ones(shape)], 1)


def a_plane(random, grid, oblique):
    """One that passes through the grid, and mostly leaves it too."""
    shape = tuple(random.integers(1, [30, 300]).tolist())
    steps = random.normal(size=(len(grid), 2)) * np.outer(grid, np.divide(1, shape))
    if not oblique:
        steps *= np.eye(len(grid))[:, random.permutation(len(grid))[:2]]
    middle = random.uniform(-0.5, np.subtract(grid, 0.5))
    return np.column_stack([steps, middle - steps @ shape / 2]), shape


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=100 * np.finfo(found.dtype).eps)


@settings(max_examples=200)
@given(st.lists(st.integers(1, 7), min_size=2, max_size=5), FLOATS, st.booleans(), SEEDS)
def test_any_plane_is_interpolated_as_scipy_does(grid, dtype, oblique, seed):
    random = np.random.default_rng(seed)
    values, (transform, shape) = random.random(grid).astype(dtype), a_plane(random, grid, oblique)
    resampler = Resampler(mf.Volume(values, rgb=False), np.eye(len(grid) + 1)[:-1])
    plane = resampler.plane(transform, shape)
    assert (plane.dtype, plane.shape) == (dtype, shape)
    assert_close(plane, by_scipy(values, places_of(transform, shape)))


@given(st.sampled_from([3, 4]), st.booleans(), SEEDS)
def test_a_lazy_fine_series_in_colour_is_blurred_first(channels, oblique, seed):
    random, grid = np.random.default_rng(seed), (2, 9, 30, 20)
    values = random.integers(0, 256, (*grid, channels), np.uint8)
    steps = np.array([1, *random.uniform(1.1, 6, 3)])
    resampler = Resampler(mf.Volume(da.from_array(values)), np.diag([*steps, 1])[:-1])
    smooth = ndimage.gaussian_filter(values / 255, [*np.sqrt(steps**2 - 1) / 2.355, 0], truncate=3)
    transform, shape = a_plane(random, grid[1:], oblique)
    transform = np.vstack([[0, 0, 1], transform])
    expected = [by_scipy(each, places_of(transform, shape)) for each in np.moveaxis(smooth, -1, 0)]
    assert_close(resampler.plane(transform, shape) / 255, np.stack(expected, -1))


@given(st.booleans(), SEEDS)
def test_missing_voxels_are_left_out_until_they_are_three_quarters(oblique, seed):
    random = np.random.default_rng(seed)
    values = random.random((5, 6, 7))
    known, (transform, shape) = values > 0.4, a_plane(random, values.shape, oblique)
    source = mf.Volume(np.where(known, values, np.nan)).shown(window=(0, 1))
    total, share = (by_scipy(each, places_of(transform, shape)) for each in (values * known, known))
    plane = Resampler(source, np.eye(4)[:3]).plane(transform, shape)
    assert_close(plane, total / np.where(share >= 0.25, share, np.nan))


@pytest.mark.parametrize("shear", [0, 0.01])
def test_the_largest_floats_do_not_overflow(shear):
    values = np.float32([[-3e38, 3e38]] * 2)
    plane = on_plane(values, np.array([[1, shear, 0], [0, 0.25, 0]]), (1, 5))
    np.testing.assert_allclose(plane[0] / 3e38, [-1, -0.5, 0, 0.5, 1], atol=1e-6)


@pytest.mark.parametrize("grid", [(1, 1), (1, 1, 1), (3, 1, 2), (4, 5, 6), (2, 1, 3, 3)])
@pytest.mark.parametrize("wild", WILD)
def test_a_wild_transform_reads_nothing_outside_the_image(grid, wild):
    amid_others = np.full((3, *grid), 7, np.float32)
    amid_others[1] = 1
    for entry in np.ndindex(len(grid), 3):
        transform = np.eye(len(grid), 3, 2 - len(grid)) / 2
        transform[entry] = wild
        with np.errstate(all="ignore"):
            plane = on_plane(amid_others[1], transform, (4, 5))
        assert np.isnan(plane[-1, -1])
        np.testing.assert_allclose(plane[~np.isnan(plane)], 1)


@given(st.lists(st.integers(2, 7), min_size=2, max_size=3), SEEDS)
def test_points_and_their_slopes_are_scipys_values_and_differences(grid, seed):
    random, ndim = np.random.default_rng(seed), len(grid)
    values, points = random.random(grid), random.random((ndim, 300))
    transforms = random.random((2, ndim, ndim + 1)) / (ndim + 1)
    transforms *= np.subtract(grid, 1)[:, None]
    found = at_points(values, transforms, points, slopes=True)[1]
    places = transforms[1] @ np.vstack([points, np.ones(300)])
    assert_close(found[0], by_scipy(values, places))
    for slope, step in zip(found[-ndim:], 1e-8 * np.eye(ndim)[..., None], strict=True):
        rise = by_scipy(values, places + step) - by_scipy(values, places - step)
        np.testing.assert_allclose(slope, rise / 2e-8, atol=1e-6)


@settings(max_examples=100)
@given(st.lists(st.sampled_from([1, 2, 5, 40]), min_size=1, max_size=3), FLOATS, SEEDS)
def test_the_blur_is_scipys_even_when_it_is_wider_than_the_image(shape, dtype, seed):
    random = np.random.default_rng(seed)
    values, axis = random.random(shape).astype(dtype), int(random.integers(len(shape)))
    sigma, step = 10 ** random.uniform(-1, 1.3), random.integers(1, 4)
    kept = range(random.integers(shape[axis]), shape[axis], step)
    expected = ndimage.gaussian_filter1d(values, sigma, axis, truncate=3).take(kept, axis)
    assert_close(gaussian(values, axis, sigma, 3, slice(kept.start, None, step)), expected)


@given(st.integers(2, 34), SEEDS)
def test_a_curve_is_followed_as_numpy_does(count, seed):
    random = np.random.default_rng(seed)
    knots, levels = np.sort(random.normal(size=count) ** 5), random.random(count)
    values = random.normal(size=(20, 30)).T
    assert_close(on_curve(values, knots, levels), np.interp(values, knots, levels))
