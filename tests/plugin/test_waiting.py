"""How the main thread's work is kept short. benchmarks/widget.py times it."""

import gc
import weakref
from pathlib import Path
from threading import Event

import pytest
from qtpy.QtCore import QObject, QTimer

from images import texture8
from napari_medfuse.batch.pairing import FilePair, Pairing
from napari_medfuse.batch.running import Outcome
from napari_medfuse.plugin import heap
from napari_medfuse.plugin.batch_pairs import PairsModel
from napari_medfuse.plugin.jobs import Job, RightOfWay
from napari_medfuse.plugin.steps import Steps
from napari_medfuse.progress import checkpoint


@pytest.fixture
def parent(qtbot):
    return QObject()


def test_jobs_that_end_together_deliver_in_different_turns(parent, qtbot):
    heard = []

    def add_layer(name):
        heard.append(name)
        QTimer.singleShot(0, lambda: heard.append("drawn"))
        Event().wait(0.05)

    for _ in range(2):
        job = Job(parent, lambda: "layer")
        job.succeeded.connect(add_layer)
        job.start()
    Event().wait(0.2)
    qtbot.waitUntil(lambda: len(heard) == 4)
    assert heard == ["layer", "drawn"] * 2


def test_a_job_that_is_cancelled_while_it_waits_its_turn_delivers_nothing(parent, qtbot):
    heard, job = [], Job(parent, lambda: "result")
    job.succeeded.connect(heard.append)
    job.ended.connect(lambda: heard.append("ended"))
    job.start()
    Event().wait(0.2)
    with RightOfWay.taken():
        qtbot.wait(50)
        job.cancel()
    qtbot.wait(100)
    assert heard == ["ended"]


def test_a_job_goes_on_even_if_the_main_thread_never_gives_way(parent):
    passed = Event()
    with RightOfWay.taken():
        Job(parent, lambda: (checkpoint(), passed.set())).start()
        assert passed.wait(60)


def test_a_failed_step_holds_up_no_other(parent, qtbot):
    steps, done = Steps(parent), []
    steps.add(1 / each for each in (1, 0))
    steps.add(done.append(each) for each in "ab")
    with qtbot.captureExceptions() as raised:
        qtbot.waitUntil(lambda: steps.is_done)
    assert (done, [each[0] for each in raised]) == (["a", "b"], [ZeroDivisionError])


@pytest.mark.usefixtures("window")
def test_the_heap_is_set_aside_until_an_older_layer_or_the_widget_goes(
    viewer, widget, run, monkeypatch, qtbot
):
    def is_set_aside():
        return not any(each is witness for each in gc.get_objects())

    heap.HEAP.take_back()
    monkeypatch.setattr(heap, "gc", gc)
    monkeypatch.setattr(heap, "_FEW_MODULES", 10_000)
    witness = []
    images = [weakref.ref(viewer.add_image(texture8(seed=seed)).data) for seed in range(3)]
    try:
        images.append(weakref.ref(run("blend").data))
        viewer.layers.pop()
        assert is_set_aside()
        viewer.layers.pop(0)
        assert not is_set_aside()
        run("blend")
        assert is_set_aside()
        viewer.window.remove_dock_widget(widget)
        assert not is_set_aside()
        qtbot.waitUntil(lambda: gc.collect() >= 0 and images[0]() is images[-1]() is None)
    finally:
        gc.collect()
        gc.freeze()  # as conftest.py left it


def test_a_batch_announces_only_the_rows_that_changed(qtbot):
    pairs = [FilePair(name, Path(f"{name}1.png"), Path(f"{name}2.png")) for name in "abc"]
    model, changed = PairsModel(), []
    model.dataChanged.connect(lambda first, last: changed.append((first.row(), last.row())))
    for order, row in ((pairs, 2), (pairs[::-1], 0)):
        model.show(Pairing(order))
        model.record([Outcome(pairs[2], "fused", Path("c.png"), "")])
        assert set(changed) == {(row, row)}
        changed.clear()
