"""What the widgets' benchmarks share: a viewer, and timing its event loop.

A stall lasts from one turn of the loop to the next, so it includes waiting for Python's lock or for
a core, and drawing the window. With no graphics card, the processor does that drawing.
"""

import os
import time
from pathlib import Path
from typing import NamedTuple

import napari
import numpy as np
from qtpy.QtCore import QEvent, QEventLoop, QObject, QSettings, QTimer
from qtpy.QtWidgets import QApplication, QMainWindow

_TURNS_TO_DRAW = 3


class Timing(NamedTuple):
    seconds: float
    stall: float
    undrawn: float
    """The longest stall if drawing took no time."""


class Drawing(QObject):
    """Adds up the seconds that the windows take to draw themselves, inside a `with` block."""

    seconds = 0.0

    def __enter__(self):
        for window in QApplication.topLevelWidgets():
            if isinstance(window, QMainWindow):
                window.installEventFilter(self)
        return self

    def __exit__(self, *_):
        self.deleteLater()

    def eventFilter(self, window, event):
        if event.type() != QEvent.Type.UpdateRequest:
            return False
        started = time.perf_counter()
        window.event(event)
        self.seconds += time.perf_counter() - started
        return True


def wait_until(condition, start=lambda: None):
    """Time the event loop from `start` until the condition holds. The last drawing can stall it."""
    loop, timer, ticks, done = QEventLoop(), QTimer(), [], []

    def tick():
        now = time.perf_counter()
        ticks.append((now, now - drawing.seconds))
        if len(ticks) == 1:
            start()
        elif done or condition():
            done.append(now)
        if len(done) == _TURNS_TO_DRAW:
            loop.quit()

    timer.timeout.connect(tick)
    timer.start(5)
    with Drawing() as drawing:
        loop.exec()
    timer.timeout.disconnect(tick)
    return Timing(done[0] - ticks[0][0], *np.diff(ticks, axis=0).max(0))


def run(widget, start, also=lambda: True):
    """Time a widget's job, which must succeed."""
    timing = wait_until(lambda: widget.activity.job is None and also(), start)
    assert not widget.activity.message.property("failed"), widget.activity.message.text()
    return timing


def read(widget, paths):
    picker = widget.picker
    return run(widget, lambda: picker.take(paths), lambda: not picker.is_reading)


def open_viewer(folder, show=True):
    """A viewer whose widgets neither see nor change the user's settings and weights."""
    os.environ["MEDFUSE_WEIGHTS"] = str(Path(folder, "weights"))
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(folder))
    viewer = napari.Viewer(show=show)
    viewer.window.resize(1366, 730)
    wait_until(lambda: True)
    return viewer


def dock(viewer, name):
    viewer.window.remove_dock_widget("all")
    widget = viewer.window.add_plugin_dock_widget("napari-medfuse", name)[1]
    wait_until(lambda: True)
    return widget
