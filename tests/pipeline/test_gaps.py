import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from napari_medfuse.pipeline.gaps import GapFiller


@given(st.integers(1, 20), st.integers(1, 20), st.integers(0, 999))
def test_each_gap_gets_the_base_plus_the_nearest_difference(height, width, seed):
    random = np.random.default_rng(seed)
    top, left = random.integers((height, width))
    framed, scattered = np.ones((height, width), bool), random.random((height, width)) < 0.6
    framed[top : top + random.integers(1, 9), left : left + random.integers(1, 9)] = False
    gaps = np.stack([framed, framed, scattered, framed | True, framed & False, framed])
    base, overlay = random.random((2, *gaps.shape), np.float32)
    filled = GapFiller()(*(torch.tensor(each)[:, None] for each in (base, overlay, gaps)))
    for under, over, empty, result in zip(base, overlay, gaps, filled[:, 0], strict=True):
        expected = over
        if not empty.all():
            _, nearest = ndimage.distance_transform_edt(empty, return_indices=True)
            expected = np.where(empty, (under + (over - under)[*nearest]).clip(0, 1), over)
        np.testing.assert_array_equal(result, expected)
