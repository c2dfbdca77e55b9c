import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from torch.nn import functional

from napari_medfuse.compiled import loop
from napari_medfuse.methods.resizing import add_doubled, enlarge, halve

sides = st.integers(1, 40)


def test_a_loop_runs_where_its_cache_cannot_be_written(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError("a read-only file system")

    with monkeypatch.context() as read_only:
        read_only.setattr("tempfile.TemporaryFile", refuse)
        total = loop()(lambda values: values.sum())
    assert total.stats.cache_path is None
    assert total(np.arange(5)) == 10


@pytest.mark.parametrize("on_tensors", [False, True])
@given(sides, sides, st.sampled_from([2, 8]))
def test_resizing_equals_scipys(on_tensors, height, width, factor):
    images = np.random.default_rng(height).random((2, 3, 2 * height, 2 * width), np.float32)
    tensor = torch.tensor(images, requires_grad=on_tensors)
    taps = np.outer([1, 3, 3, 1], [1, 3, 3, 1])[None, None] / 64
    halves = ndimage.correlate(images, taps, mode="nearest")[..., 1::2, 1::2]
    np.testing.assert_allclose(halve(tensor).detach(), halves, atol=1e-6)
    large = ndimage.zoom(images, (1, 1, factor, factor), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(enlarge(tensor, factor).detach(), large, atol=1e-5)


@given(sides, sides, st.integers(1, 20))
def test_each_coarse_pixel_is_added_to_its_four(height, width, channels):
    coarse, fine = (torch.rand(2, channels, size * height, size * width) for size in (1, 2))
    expected = fine + functional.interpolate(coarse, scale_factor=2)
    torch.testing.assert_close(add_doubled(fine, coarse), expected)
