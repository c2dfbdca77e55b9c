import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

import napari_medfuse as mf
from images import colours8, levels, texture
from napari_medfuse.devices import resolve_device
from napari_medfuse.methods import METHODS, colour, pcnn
from napari_medfuse.metric_catalogue import METRICS
from napari_medfuse.metrics import measure
from napari_medfuse.pipeline.painting import Source, paint
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.pipeline.slices import SliceFuser


@pytest.fixture
def machine(monkeypatch):
    def having(cuda, mps):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    return having


@pytest.mark.parametrize(
    ("cuda", "mps", "chosen"), [(1, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_auto_prefers_cuda_then_mps(machine, cuda, mps, chosen):
    machine(cuda, mps)
    assert resolve_device("auto").type == chosen


@pytest.mark.parametrize(("cuda", "device"), [(0, "cuda"), (0, "mps"), (1, "cuda:1"), (0, "tpu")])
def test_a_device_that_is_not_there_is_a_clear_error(machine, cuda, device):
    machine(cuda, False)
    with pytest.raises(mf.MedfuseError, match=f"'{device}' is not.*'cpu'"):
        mf.fuse(texture(), texture(), device=device)


def with_memory_for(slices, monkeypatch, error=torch.OutOfMemoryError("CUDA out of memory.")):  # noqa: B008
    """Make `nsct-max` fail on larger chunks, and return the sizes that it is given."""
    method, sizes = METHODS["nsct-max"], []

    def limited(base, overlay, options):
        sizes.append(len(base))
        if len(base) > slices:
            raise error
        return method.fuse(base, overlay, options)

    monkeypatch.setitem(METHODS, "nsct-max", replace(method, fuse=limited))
    return sizes


def test_running_out_of_memory_shrinks_the_chunk(monkeypatch):
    a, b = texture((9, 16, 16), 1), texture((9, 16, 16), 2)
    expected = mf.fuse(a, b, "nsct-max")
    sizes = with_memory_for(2, monkeypatch)
    np.testing.assert_allclose(mf.fuse(a, b, "nsct-max"), expected, atol=1e-6)
    assert sizes == [9, 4, 2, 2, 2, 2, 1]


def test_a_slice_that_never_fits_is_a_clear_error(monkeypatch):
    with_memory_for(0, monkeypatch, RuntimeError("MPS backend out of memory"))
    with pytest.raises(mf.MedfuseError, match="ran out of memory on 'base'"):
        mf.fuse(texture(), texture(), "nsct-max")


def test_other_failures_are_not_taken_for_memory(monkeypatch):
    with_memory_for(0, monkeypatch, RuntimeError("a bug"))
    with pytest.raises(RuntimeError, match="a bug"):
        mf.fuse(texture(), texture(), "nsct-max")


def test_chunks_are_sized_to_the_free_memory(monkeypatch):
    room_for_three = 2 * 3 * 16 * 16 * METHODS["nsct-max"].bytes_per_pixel
    monkeypatch.setattr("napari_medfuse.pipeline.chunks.free_memory", lambda _: room_for_three)
    sizes = with_memory_for(99, monkeypatch)
    mf.fuse(texture((7, 16, 16)), texture((7, 16, 16)), "nsct-max")
    assert sizes == [3, 3, 1]


@pytest.mark.parametrize("side", [40, 136])
def test_torchs_default_dtype_changes_nothing(method, side, tmp_path):
    a, b, chosen = texture((side, side)), colours8((side, side)), METHODS[method]
    options = {"evaluations": 2} if chosen.search else {}
    expected = mf.fuse(a, b, method, **options)
    if chosen.weights:  # so that the network is built anew
        options["weights"] = shutil.copy(chosen.weights, tmp_path)
    torch.set_default_dtype(torch.float64)
    try:
        fused, scores = mf.fuse(a, b, method, **options), mf.score(a, b, expected)
    finally:
        torch.set_default_dtype(torch.float32)
    np.testing.assert_array_equal(fused, expected)
    assert scores == pytest.approx(mf.score(a, b, expected), nan_ok=True)


def test_no_tensor_strays_from_the_device(method):
    grey, rgb = (torch.empty(2, channels, 45, 50, device="meta") for channels in (1, 3))
    chosen = METHODS[method]
    fused = chosen.fuse(grey, colour.luminance(rgb, chosen.luminance), chosen.options())
    painted = paint(fused, Source(grey, grey), Source(rgb, grey), None, (0.5, 0), eight_bit=True)
    assert (painted.shape, painted.device.type) == ((2, 45, 50, 3), "meta")
    assert all(value.is_meta for value in measure(painted.movedim(3, 1), list(METRICS)).values())


class HostTensors(TorchFunctionMode):
    """Notes each call that touches an array on the CPU. On a GPU, its upload would wait."""

    def __init__(self):
        super().__init__()
        self.calls, self.dtypes = [], set()

    def __torch_function__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        tensors = [each for each in (*arguments, result) if isinstance(each, torch.Tensor)]
        self.dtypes |= {each.dtype for each in tensors if each.is_meta}
        uploads = function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor)
        if uploads or any(each.is_cpu and each.numel() > 1 for each in tensors):
            self.calls.append(function)
        return result


def test_a_warm_kernel_neither_uploads_nor_reads_back(method):
    # `meta` tensors have no values, so reading one back raises.
    chosen, grey = METHODS[method], torch.empty(2, 1, 70, 75, device="meta")
    options = chosen.options(**{"iterations": 2} if "pcnn" in method else {})
    for _ in ("cold", "warm"):
        with HostTensors() as seen:
            chosen.fuse(grey, grey, options)
    assert seen.calls == []


def test_no_kernel_needs_the_float64_that_mps_lacks(method):
    chosen, grey = METHODS[method], torch.empty(2, 1, 66, 61, device="meta")
    with HostTensors() as seen:
        chosen.fuse(grey, grey, chosen.options(**{"iterations": 2} if "pcnn" in method else {}))
    assert torch.float32 in seen.dtypes
    assert not seen.dtypes & {torch.float64, torch.complex128}


def test_a_chunk_with_gaps_is_read_back_once_as_its_result(method, monkeypatch):
    base, overlay = colours8((2, 40, 50)), texture((2, 40, 50))
    overlay[:, :9] = np.nan
    chosen, read_back = METHODS[method], []
    options = chosen.options(**{"iterations": 2} if "pcnn" in method else {})
    fuser = SliceFuser(Pair(mf.Volume(base, rgb=True), mf.Volume(overlay)), chosen, options, "cpu")
    fuser.device = torch.device("meta")

    def download(tensor):
        read_back.append((tensor.shape, tensor.dtype))
        return torch.zeros_like(tensor, device="cpu")

    monkeypatch.setattr(torch.Tensor, "cpu", download)
    fuser.write(fuser.load([0, 1]), list(np.empty_like(base)))
    assert read_back == [(base.shape, torch.uint8)]


def test_warm_metrics_neither_upload_nor_read_back():
    triple = torch.empty(2, 3, 45, 50, dtype=torch.uint8, device="meta")
    for _ in ("cold", "warm"):
        with HostTensors() as seen:
            measure(triple, list(METRICS))
    assert seen.calls == []


class TensorFloat32(TorchFunctionMode):
    """Rounds a convolution's operands to ten bits, as cuDNN does by default."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is torch.conv2d:
            rounded = (
                (x.view(torch.int32) + 0x1000 & ~0x1FFF).view(x.dtype) for x in arguments[:2]
            )
            arguments = *rounded, *arguments[2:]
        return function(*arguments, **options or {})


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """A function after which CPU tensors take every branch that a GPU's would."""
    return lambda: monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)


def test_the_gpus_code_gives_the_cpus_image_and_metrics(method, as_on_a_gpu):
    base, overlay = colours8((2, 130, 135)), np.float32(texture((2, 130, 135)))
    overlay[:, :20, 50:] = np.nan
    pair = base, mf.Volume(overlay).shown(colormap="hot")
    options = {"evaluations": 4} if "sfla" in method else {}
    on_cpu = mf.fuse(*pair, method, device="cpu", **options)
    scores = mf.score(*pair, on_cpu, device="cpu")
    as_on_a_gpu()
    differences = abs(levels(mf.fuse(*pair, method, device="cpu", **options)) - levels(on_cpu))
    assert differences.mean() < 0.01
    assert np.quantile(differences, 0.999) <= 1
    assert mf.score(*pair, on_cpu, device="cpu") == pytest.approx(scores, rel=1e-6)


@pytest.mark.parametrize("network", ["learned-pyramid", "lgca-cae"])
def test_cudas_reduced_precision_keeps_within_a_grey_level(network, as_on_a_gpu):
    random = np.random.default_rng(0)
    noise, squares = random.random((2, 84, 84)), random.random((2, 12, 12)) > 0.5
    pair = np.stack([noise, np.kron(squares, np.ones((7, 7)))], 1)
    exact = mf.fuse(*pair, network, device="cpu").data
    as_on_a_gpu()
    with TensorFloat32():
        errors = 255 * abs(mf.fuse(*pair, network, device="cpu").data - exact)
    assert 0.01 < np.quantile(errors, 0.999) < 1


def test_the_gpus_pcnn_gives_the_same_search_and_image(monkeypatch):
    a, b = texture(seed=1), texture(seed=2)
    compiled = mf.fuse(a, b, "nsct-pcnn-sfla", evaluations=6, device="cpu")
    monkeypatch.setattr(pcnn, "count_compiled", pcnn.count_with_torch)
    np.testing.assert_array_equal(
        mf.fuse(a, b, "nsct-pcnn-sfla", evaluations=6, device="cpu"), compiled
    )


@pytest.mark.gpu
@pytest.mark.skipif(resolve_device("auto").type == "cpu", reason="no GPU")
def test_the_gpu_agrees_with_the_cpu(method):
    a, b = texture((3, 90, 101)), colours8((3, 90, 101))
    on_gpu, on_cpu = (mf.fuse(a, b, method, device=device) for device in ("auto", "cpu"))
    assert np.quantile(abs(levels(on_gpu) - levels(on_cpu)), 0.999) <= 1
    assert mf.score(a, b, on_cpu) == pytest.approx(mf.score(a, b, on_cpu, device="cpu"), rel=1e-4)
