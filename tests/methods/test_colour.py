import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2hsv

import napari_medfuse as mf
from images import colours8, levels, texture8
from napari_medfuse.display import BT601
from napari_medfuse.methods import colour
from napari_medfuse.pipeline.painting import Source, paint

YUV = np.array([(0.299, 0.587, 0.114), (-0.168736, -0.331264, 0.5), (0.5, -0.418688, -0.081312)])
LINEAR_IHS = np.array(
    [(1 / 3,) * 3, np.array((-1, -1, 2)) * 2**0.5 / 6, np.array((1, -1, 0)) / 2**0.5]
)
share = st.floats(0, 1)


def recoloured(rgb, luminance, weights):
    colours, grey = torch.tensor(rgb).view(1, 3, 1, 1), torch.full((1, 1, 1, 1), luminance)
    sources = Source(grey, grey), Source(colours, colour.luminance(colours, weights))
    return paint(grey, *sources, None, (0.5, 0), eight_bit=False).numpy().ravel()


@pytest.mark.parametrize(("matrix", "weights"), [(YUV, BT601), (LINEAR_IHS, colour.IHS)])
def test_inside_the_cube_it_is_the_papers_matrix_and_its_inverse(matrix, weights):
    rgb = (0.5, 0.3, 0.2)
    expected = np.linalg.solve(matrix, [0.6, *(matrix @ rgb)[1:]])
    np.testing.assert_allclose(recoloured(rgb, 0.6, weights), expected, atol=1e-6)


@given(st.tuples(share, share, share), share, st.sampled_from([BT601, colour.IHS]))
def test_any_luminance_keeps_the_hue_and_most_of_the_chroma(rgb, luminance, weights):
    result = recoloured(rgb, luminance, weights)
    assert ((result >= 0) & (result <= 1)).all()
    if np.ptp(rgb) > 1e-3:
        kept = np.ptp(result) / np.ptp(rgb)
        assert 0.6 - 2e-4 <= kept <= 1 + 2e-4
        np.testing.assert_allclose(result - result.min(), kept * (rgb - np.min(rgb)), atol=1e-6)


@pytest.mark.parametrize("colour_is_base", [False, True])
def test_hue_holds_through_every_method(method, colour_is_base):
    grey, rgb = texture8(), colours8()
    fused = mf.fuse(*((rgb, grey) if colour_is_base else (grey, rgb)), method)
    turn = rgb2hsv(fused.data)[..., 0] - rgb2hsv(rgb)[..., 0]
    assert abs((turn + 0.5) % 1 - 0.5)[np.ptp(rgb, axis=-1) > 60].max() < 2 / 360


def test_a_hot_spot_shows_on_white_bone(method):
    bone, uptake = np.full((64, 64), 255, np.uint8), np.zeros((64, 64, 3), np.uint8)
    uptake[30:35, 30:35] = 255, 80, 0
    fused = levels(mf.fuse(bone, uptake, method))
    kept = 0.5 if method == "blend" else 0.6
    assert fused[32, 32, 0] - fused[32, 32, 2] >= kept * 255 - 1
    assert np.ptp(fused[10, 10]) == 0


def test_two_colours_each_keep_their_own_region(method):
    red, green = np.zeros((2, 32, 64, 3), np.uint8)
    red[:, :32, 0] = green[:, 32:, 1] = 200
    fused = rgb2hsv(mf.fuse(red, green, method).data)
    assert (fused[16, 8, 0], fused[16, 56, 0]) == pytest.approx((0, 1 / 3))
