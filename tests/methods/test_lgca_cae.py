import shutil
from functools import partial
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from torch.nn import functional

import napari_medfuse as mf
import plain
from images import texture
from napari_medfuse.methods import lgca_features, lgca_network
from napari_medfuse.methods.lgca_cae import METHOD, WEIGHTS


@pytest.fixture(scope="module")
def plain_network():
    network = plain.PlainLgcaCae()
    network.load_state_dict(load_file(WEIGHTS))
    return network


def test_it_has_the_papers_parameters():
    assert sum(tensor.numel() for tensor in load_file(WEIGHTS).values()) == 750_393


@pytest.mark.parametrize("restore_detail", [True, False])
@pytest.mark.parametrize("shape", [(8, 8), (168, 136)])
@pytest.mark.parametrize("tile_values", [1, 1 << 30])
@pytest.mark.parametrize("fewest_to_fold", [0, 1 << 30])
def test_folded_and_in_tiles_it_equals_the_plain_network(
    plain_network, restore_detail, shape, tile_values, fewest_to_fold, monkeypatch
):
    monkeypatch.setattr(lgca_network, "_FEWEST_PIXELS_TO_FOLD", fewest_to_fold)
    monkeypatch.setattr(lgca_features, "_CPU_TILE_VALUES", tile_values)
    monkeypatch.setattr(lgca_network, "_LARGEST_STORED", tile_values)
    # The ramp gives each tile other channel means than the whole image's.
    a, b = texture(shape, 1) * np.linspace(0, 1, shape[0])[:, None], texture(shape, 2)
    fused = mf.fuse(a, b, "lgca-cae", restore_detail=restore_detail, precision="float32")
    np.testing.assert_allclose(fused, plain_network.fuse(a, b, restore_detail), atol=1e-4)


@pytest.mark.parametrize("count", [1, 2])
def test_in_tiles_it_has_the_plain_networks_gradients(plain_network, count, monkeypatch):
    monkeypatch.setattr(lgca_features, "_CPU_TILE_VALUES", 1)
    network = lgca_network.LgcaAutoencoder()
    network.load_state_dict(plain_network.state_dict())
    images = torch.tensor(texture((count, 1, 72, 16))).float()
    plainly = plain_network.decode(plain_network.encoder(0.8 * images))
    ours, theirs = (
        torch.cat([x.flatten() for x in torch.autograd.grad(y.mean(), list(each.parameters()))])
        for each, y in ((network, network(images)), (plain_network, plainly))
    )
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_bfloat16_stays_near_float32(monkeypatch):
    monkeypatch.setattr("napari_medfuse.methods.lgca_cae.has_fast_bfloat16", lambda _: True)
    fuse = partial(mf.fuse, mf.sample("MRI"), mf.sample("CT"), "lgca-cae")
    assert 0 < np.quantile(abs(fuse(precision="bfloat16").data - fuse().data), 0.999) < 3 / 255


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 2**16), st.sampled_from([0, 0.3]))
def test_a_background_that_is_skipped_equals_the_plain_networks(
    plain_network, rows, columns, seed, level
):
    random = np.random.default_rng(seed)
    a, b = np.full((2, 8 * rows, 8 * columns), level)
    for image in (a, b, b):
        top, left = random.integers(image.shape)
        image[top : top + random.integers(1, 9), left : left + random.integers(1, 200)] = 1
    with mock.patch.object(lgca_network, "_FEWEST_PIXELS_TO_FOLD", 0):
        fused = mf.fuse(a, b, "lgca-cae", device="cpu")
    np.testing.assert_allclose(fused, plain_network.fuse(a, b), atol=1e-4)


def test_the_default_keeps_the_plain_result_on_the_hardest_edges(plain_network):
    a, b = np.kron(np.random.default_rng(0).random((2, 24, 24)) > 0.5, np.ones((7, 7)))
    np.testing.assert_allclose(mf.fuse(a, b, "lgca-cae"), plain_network.fuse(a, b), atol=1e-4)


def test_without_onednn_it_gives_the_same(plain_network, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    a, b = texture((128, 136), 1), texture((128, 136), 2)
    np.testing.assert_allclose(mf.fuse(a, b, "lgca-cae"), plain_network.fuse(a, b), atol=1e-4)


@pytest.mark.parametrize("restore_detail", [True, False])
def test_a_huge_images_float16_features_stay_near_float32(restore_detail, monkeypatch):
    monkeypatch.setattr("napari_medfuse.methods.lgca_cae._MOST_PIXELS_IN_FLOAT32", 0)
    fuse = partial(mf.fuse, texture(), texture(seed=1), "lgca-cae", restore_detail=restore_detail)
    assert 0 < abs(fuse().data - fuse(precision="float32").data).max() < 0.5 / 255


def test_fusing_leaves_torchs_random_state_alone(tmp_path):
    unseen = shutil.copy(WEIGHTS, tmp_path)
    before = torch.get_rng_state()
    mf.fuse(texture(), texture(seed=1), "lgca-cae", weights=unseen)
    assert torch.equal(torch.get_rng_state(), before)


def test_the_number_of_threads_changes_nothing():
    a, b, threads, results = (
        texture((256, 256)),
        texture((256, 256), 1),
        torch.get_num_threads(),
        [],
    )
    for count in (1, 2, threads):
        torch.set_num_threads(count)
        results.append(mf.fuse(a, b, "lgca-cae", device="cpu").data)
    np.testing.assert_allclose(results[0], results[1], atol=1e-5)


def test_the_share_is_the_overlays_part_of_the_activity(plain_network):
    base, overlay = (torch.tensor(texture((21, 30), x))[None, None].float() for x in (1, 2))
    base[..., :12] = 0
    share = METHOD.share(base, overlay, METHOD.options(precision="float32"))
    padded = (functional.pad(each, (0, 2, 0, 3), "replicate") for each in (base, overlay))
    with torch.no_grad():
        activity = (plain_network.encoder(0.8 * each).sum(1, True) for each in padded)
        of_base, of_overlay = (functional.avg_pool2d(each, 3, 1, 1) for each in activity)
    wanted = functional.interpolate(of_overlay / (of_base + of_overlay), (24, 32), mode="bilinear")
    torch.testing.assert_close(share, wanted[..., :21, :30], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("pooling", "pool"), [("average", functional.avg_pool2d), ("max", functional.max_pool2d)]
)
def test_the_ablations_encoders_in_tiles_equal_plain_ones(pooling, pool, monkeypatch):
    monkeypatch.setattr(lgca_features, "_CPU_TILE_VALUES", 1)
    torch.manual_seed(0)
    network, image = lgca_network.LgcaAutoencoder(pooling), torch.rand(1, 1, 168, 40)
    wanted = 0.8 * image
    for stage in network.encoder:
        wanted = pool(stage.conv(wanted).relu(), 2)
    torch.testing.assert_close(network.encode(image), wanted)
