"""Time the widgets' jobs on small and large inputs, each size in a fresh process.

python benchmarks/widget_sizes.py [SIZE ...]

A cell has the seconds from the click to the job's end, and the longest stall in milliseconds. The
overlay is in colour and on a grid a quarter as fine, so every job resamples it: `resample` is Fuse
by `blend`, which does little else. Peak memory leaves out a batch's worker processes, which
`batch.py` measures. It needs a display, Linux or macOS, and no data.
"""

import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from qtpy.QtWidgets import QFileDialog

from inputs import SHAPES, SIDES, write_case, write_pairs
from jobs import PAIRS, fresh_processes, peak_gigabytes, print_heading, print_row
from viewer import Timing, dock, open_viewer, read, run, wait_until
from widget import run_batch

MANY = f"{PAIRS:,} pairs"


def write_inputs(size, folder):
    if size == MANY:
        write_pairs(folder, PAIRS, 256)
    else:
        write_case(size, folder)


def fuse(widget, method):
    """The timings until the layer is whole, and until the table has its scores too."""
    widget.chooser.method.setCurrentText(method)
    wait_until(lambda: widget.warm_up.is_done)
    layers, count = widget.viewer.layers, len(widget.viewer.layers)

    def is_fused():
        return widget.activity.job is None or (
            len(layers) > count and "recipe" in layers[-1].metadata
        )

    fusing, rest = wait_until(is_fused, widget.fuse_button.click), run(widget, lambda: None)
    return fusing, Timing(fusing.seconds + rest.seconds, *np.maximum(fusing, rest)[1:])


def fuse_jobs(viewer, inputs, output):
    widget = dock(viewer, "Fuse")
    method = widget.chooser.method.currentText()
    wait_until(lambda: widget.warm_up.is_done)
    paths = [next((inputs / side).iterdir()) for side in SIDES]
    yield "read", read(widget, paths)
    yield "probe", run(widget, widget.inspection.check_button.click)
    yield from zip(("fuse", "fuse and score"), fuse(widget, method), strict=True)
    name = "fused.png" if paths[0].suffix == ".tif" else "fused.nii.gz"
    with patch.object(QFileDialog, "getSaveFileName", return_value=(str(output / name), "")):
        yield "write", run(widget, widget.save_button.click)
    viewer.layers.pop()
    yield "resample", fuse(widget, "blend")[0]
    viewer.layers.pop()
    tools = widget.alignment
    yield "register", run(widget, tools.register_button.click, tools.check.currentIndex)


def measure(size, inputs):
    with tempfile.TemporaryDirectory() as folder:
        viewer, output = open_viewer(folder), Path(folder)
        viewer.add_image(np.zeros((8, 8)))  # `widget.py` has the cost of napari's first layer
        viewer.layers.clear()
        timings = {} if size == MANY else dict(fuse_jobs(viewer, inputs, output))
        viewer.layers.clear()
        pairing, batch = run_batch(viewer, inputs, output / "batch")
        timings["batch"] = batch._replace(stall=max(pairing.stall, batch.stall))
        viewer.close()
    cells = {job: f"{each.seconds:.2f} ({1000 * each.stall:.0f})" for job, each in timings.items()}
    cells["peak, GB"] = f"{peak_gigabytes():.2f}"
    return cells


def main(sizes):
    columns = {}
    with fresh_processes() as pool:
        for size in sizes:
            with tempfile.TemporaryDirectory() as inputs:
                pool.submit(write_inputs, size, Path(inputs)).result()
                columns[size] = pool.submit(measure, size, Path(inputs)).result()
    print_heading("s (stall, ms)", sizes)
    for job in max(columns.values(), key=len):
        print_row(job, [cells.get(job, "") for cells in columns.values()])


if __name__ == "__main__":
    main(sys.argv[1:] or [*SHAPES, MANY])
