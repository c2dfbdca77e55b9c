"""Time Live from a change to the updated layer. It needs a display.

python benchmarks/live.py [METHOD]

Each change waits for its picture, so the rate is one over the delay. The overlay is in colour, on
a grid half as fine as the base's, so each new slice is resampled. It runs with the window hidden,
and then shown: with no graphics card, drawing the canvas costs more than fusing.
"""

import itertools
import sys
import tempfile
import time

import numpy as np
from qtpy.QtCore import QEventLoop, QTimer

from inputs import sample_pair
from napari_medfuse.methods import DEFAULT_METHOD
from napari_medfuse.plugin.layers import add_volume
from viewer import Drawing, open_viewer, wait_until

CHANGES, SLICES = 40, 16
TARGETS = {256: 30, 512: 10}


def follow(live, change):
    """The mean time, CPU time and drawing from a change to its picture, and the longest stall."""
    loop, pulse, steps = QEventLoop(), QTimer(), itertools.count()
    ticks, starts = [], []

    def change_next():
        starts.append((time.perf_counter(), time.process_time(), drawing.seconds))
        if (step := next(steps)) > CHANGES:
            loop.quit()
        else:
            change(step)

    def drawn():
        QTimer.singleShot(0, change_next)

    live.drawn.connect(drawn)
    pulse.timeout.connect(lambda: ticks.append(time.perf_counter()))
    pulse.start(5)
    with Drawing() as drawing:
        change_next()
        loop.exec()
    live.drawn.disconnect(drawn)
    return *np.diff(starts[1:], axis=0).mean(0), np.diff(ticks).max()


def changes(viewer, widget, base, overlay):
    low, high = base.contrast_limits

    def setter(target, name, values):
        return lambda step: setattr(target, name, values(step))

    yield "window", setter(base, "contrast_limits", lambda n: (low, high * (0.99 - n / 200)))
    yield "gamma", setter(overlay, "gamma", lambda n: 0.99 - n / 200)
    yield "colormap", setter(overlay, "colormap", lambda n: ("magma", "inferno")[n % 2])
    yield "slice", lambda step: viewer.dims.set_current_step(0, step % SLICES)
    if not widget.live_bar.balance.isHidden():
        yield "balance", widget.live_bar.balance.setValue


def measure(method, viewer, show):
    _, widget = viewer.window.add_plugin_dock_widget("napari-medfuse", "Fuse")
    widget.chooser.method.setCurrentText(method)
    print(f"\n`{method}`, with the window {'shown' if show else 'hidden'}:\n")
    print(
        "| size | change | slices a second | target | CPU, ms | drawing, ms | longest stall, ms |"
    )
    print("|---" * 7 + "|")
    for side, target in TARGETS.items():
        viewer.layers.clear()
        base = add_volume(viewer, sample_pair((SLICES, side, side))[0])
        _, coarse = sample_pair((SLICES, side // 2, side // 2))
        overlay = add_volume(viewer, coarse, {"scale": (1, 2, 2), "translate": (0, 0.5, 0.5)})
        widget.live_bar.switch.setChecked(True)
        wait_until(lambda: widget.live.is_settled and widget.warm_up.is_done)
        for name, change in changes(viewer, widget, base, overlay):
            delay, *seconds = follow(widget.live, change)
            figures = (f"{each:.0f}" for each in (1 / delay, target, *np.multiply(seconds, 1000)))
            print(f"| {side}×{side} | {name} | {' | '.join(figures)} |", flush=True)
    viewer.close()


if __name__ == "__main__":
    for show in (False, True):
        with tempfile.TemporaryDirectory() as folder:
            measure(
                sys.argv[1] if sys.argv[1:] else DEFAULT_METHOD, open_viewer(folder, show), show
            )
