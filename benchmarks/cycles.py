"""Open Fuse, fuse, cancel and close it, over and over, and see what is left. It needs a display.

python benchmarks/cycles.py [CYCLES]
"""

import gc
import sys
import tempfile
import weakref

import numpy as np
import psutil
from napari.qt.threading import WorkerBase
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QApplication

from viewer import open_viewer, wait_until

SETTLING = 10  # cycles, in which caches and thread pools fill


def cycle(viewer):
    """One whole run and one cancelled, on new layers. Gives weak references to what it made."""
    _, widget = viewer.window.add_plugin_dock_widget("napari-medfuse", "Fuse")
    for picture in np.random.default_rng(0).random((2, 2, 96, 96), np.float32):
        viewer.add_image(picture.copy())
    wait_until(widget.fuse_button.isEnabled, widget.fuse_button.click)
    assert len(viewer.layers) == 3, widget.activity.message.text()
    made = [weakref.ref(each) for each in (widget, *(layer.data for layer in viewer.layers))]
    widget.fuse_button.click()
    widget.activity.cancel_button.click()
    widget.fuse_button.click()
    viewer.window.remove_dock_widget(widget)  # in mid-run
    viewer.layers.clear()
    return made


def census():
    """What there is once every thread has ended, and all garbage is gone."""
    WorkerBase.await_workers(120_000)
    for _ in range(3):
        QApplication.processEvents()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
    process = psutil.Process()
    return {
        "threads": process.num_threads(),
        "Qt widgets": len(QApplication.allWidgets()),
        "workers": sum(issubclass(type(each), WorkerBase) for each in gc.get_objects()),
        "Python objects": len(gc.get_objects()),
        "memory, MB": process.memory_info().rss >> 20,
    }


def main(folder, cycles=200):
    viewer, made = open_viewer(folder), []
    for done in range(-SETTLING, int(cycles) + 1):
        made = [each for each in made if each() is not None] + cycle(viewer)
        if done >= 0 and done % (int(cycles) // 4) == 0:
            counts = census() | {"widgets and images left": sum(x() is not None for x in made)}
            if done == 0:
                print(f"| cycles | {' | '.join(counts)} |\n{'|---' * (len(counts) + 1)}|")
            print(f"| {done} | {' | '.join(map(str, counts.values()))} |", flush=True)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary, *sys.argv[1:])
