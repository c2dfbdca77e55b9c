import gc
from functools import partial
from importlib import import_module
from unittest.mock import patch

import pytest


@pytest.fixture(scope="package", autouse=True)
def _cheap_collections():
    """napari collects garbage for each layer that it removes, which takes 0.3 s beside torch."""
    import napari.qt  # noqa: F401

    import napari_medfuse.pipeline.fusing
    import napari_medfuse.plugin.fuse_widget  # noqa: F401

    gc.collect()
    gc.freeze()
    with patch("napari_medfuse.plugin.heap.gc"):  # which would undo this; test_waiting.py has it
        yield
    gc.collect()  # the last test's window, as in `viewer`
    gc.unfreeze()


@pytest.fixture
def qtbot(qtbot):
    """Its five seconds are too few on a busy machine."""
    qtbot.waitUntil = partial(qtbot.waitUntil, timeout=120_000)
    return qtbot


@pytest.fixture
def viewer(request, qtbot, monkeypatch):
    """napari's model alone, which is far quicker, unless the test asks for `window` or `shown`."""
    from napari.components import ViewerModel
    from napari.qt.threading import WorkerBase

    # Or a job's thread may collect an earlier window, and deleting its OpenGL context there leaves
    # Qt with a pointer that crashes it at exit.
    gc.collect()
    # Rehearsals would run the methods that tests replace.
    monkeypatch.setattr("napari_medfuse.plugin.warm_up.rehearse", lambda *_: None)
    has_window = "window" in request.fixturenames
    yield request.getfixturevalue("make_napari_viewer")() if has_window else ViewerModel()
    WorkerBase.await_workers(120_000)


@pytest.fixture
def window(viewer):
    return viewer.window


@pytest.fixture
def shown(window):
    window.show()


@pytest.fixture
def dock(viewer, request):
    def dock(name):
        if "window" in request.fixturenames:
            return viewer.window.add_plugin_dock_widget("napari-medfuse", name)[1]
        module = import_module(f"napari_medfuse.plugin.{name.lower()}_widget")
        widget = getattr(module, f"{name}Widget")(viewer)
        request.addfinalizer(widget.deleteLater)
        request.addfinalizer(widget.closing)
        return widget

    return dock


@pytest.fixture
def widget(dock):
    return dock("Fuse")


@pytest.fixture
def run(widget, viewer, qtbot):
    """Click Fuse, wait for the run to end, and give the top layer."""

    def run(method="nsct-max"):
        widget.chooser.method.setCurrentText(method)
        widget.fuse_button.click()
        qtbot.waitUntil(widget.fuse_button.isEnabled)
        return viewer.layers[-1]

    return run
