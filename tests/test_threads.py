import threading

import numpy as np
import pytest
import torch

import napari_medfuse as mf
from images import texture
from napari_medfuse.methods import blocks, lgca_features, pyramid_tiles
from napari_medfuse.progress import checkpoint, steps
from napari_medfuse.threads import for_each_tile

ON_CPU = torch.empty(0)


@pytest.fixture(autouse=True)
def four_cores():
    usual = torch.get_num_threads()
    torch.set_num_threads(4)
    with torch.inference_mode():
        yield
    assert not [each for each in threading.enumerate() if each.name.startswith("medfuse")]
    torch.set_num_threads(usual)


def test_tiles_run_side_by_side_on_a_core_each_and_start_no_more_threads():
    all_running, seen = threading.Barrier(4, timeout=30), []

    def work(_):
        all_running.wait()
        inner = set()
        for_each_tile(lambda _: inner.add(threading.current_thread()), range(3), ON_CPU)
        seen.append((torch.get_num_threads(), inner == {threading.current_thread()}))

    for_each_tile(work, range(8), ON_CPU)
    assert seen == [(1, True)] * 8
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert seen[-1] == torch.get_num_threads() == 4


@pytest.mark.parametrize("report", [iter, steps])
def test_cancelling_stops_the_tiles_that_run_and_starts_no_others(report):
    started = []

    def endless(tile):
        started.append(tile)
        while True:
            checkpoint()

    def cancel(*_):
        if started:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), mf.watched(cancel):
        for_each_tile(endless, range(50), ON_CPU, report)
    assert max(started) < 4


def test_a_tiles_failure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        for_each_tile(lambda tile: 1 / (tile - 5), range(9), ON_CPU)


def test_tiles_on_threads_give_the_whole_images_result(method, monkeypatch):
    a, b = texture((150, 170), 1), texture((150, 170), 2)
    options = {"iterations": 5} if "pcnn" in method else {}
    options |= {"evaluations": 1} if "sfla" in method else {}
    whole = mf.fuse(a, b, method, device="cpu", **options).data
    monkeypatch.setattr(blocks, "_LARGEST_WHOLE", 0)
    monkeypatch.setattr(blocks, "_BLOCK_PIXELS", 6000)
    monkeypatch.setattr(pyramid_tiles, "_CPU_SIDE", 80)
    monkeypatch.setattr(lgca_features, "_CPU_TILE_VALUES", 1 << 16)
    tiled = mf.fuse(a, b, method, device="cpu", **options).data
    # Rounding can tip a rule that picks one source's coefficient, which moves a few pixels.
    assert np.quantile(abs(tiled - whole), 0.998 if "nsct" in method else 1) < 1e-4
