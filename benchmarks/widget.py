"""Time every job of the widgets, with the window's longest stall in it. It needs a display.

python benchmarks/widget.py

The first rows are napari's own cost for what the jobs ask of it: one call each, with no widget.
The methods share a row, which has the worst of each figure.
"""

import gc
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_medfuse as mf
from inputs import sample_pair
from napari_medfuse.methods import METHODS
from viewer import dock, open_viewer, read, run, wait_until

STACK, PAIRS, STEPS = (32, 256, 256), 16, 20


def row(job, *timings):
    seconds, stall, undrawn = np.max(timings, axis=0)
    print(f"| {job} | {seconds:.2f} | {1000 * stall:.0f} | {1000 * undrawn:.0f} |", flush=True)


def write_inputs(folder):
    """Pictures for a batch, and two scans of which the second lies a few millimetres off."""
    sides = "MRI", "PET"
    for side, picture in zip(sides, sample_pair(STACK[1:]), strict=True):
        colours = np.rint(255 * picture.windowed().display.render(picture.data).colours).squeeze()
        for case in range(PAIRS):
            mf.write(np.roll(np.uint8(colours), case, 1), folder / "pairs" / side / f"{case}.png")
    depth = np.hanning(STACK[0] + 2)[1:-1, None, None] ** 0.5
    for shift, (side, scan) in enumerate(zip(sides, sample_pair(STACK), strict=True)):
        affine = np.diag([3.0, 1, 1, 1]) + np.outer((0, 3 * shift, -2 * shift, 0), (0, 0, 0, 1))
        data, modality = np.float32(scan.data * depth), ("MR", "PT")[shift]
        placed = replace(scan, data=data, affine=affine, millimetres=True, modality=modality)
        mf.write(placed, folder / f"{side}.nii.gz")
    return [folder / "pairs" / side / "0.png" for side in sides], [
        folder / f"{side}.nii.gz" for side in sides
    ]


def napari_alone(viewer):
    def call(action):
        gc.collect()  # or one might fall in the call
        return wait_until(lambda: True, action)

    picture, stack = np.zeros((*STACK[1:], 3), np.uint8), np.zeros(STACK, np.float32)
    row("napari: its first layer", call(lambda: viewer.add_image(picture)))
    row("napari: another layer", call(lambda: viewer.add_image(picture)))
    row("napari: a first stack", call(lambda: viewer.add_image(stack)))
    viewer.canvas.grid.shape = 4, 3
    row("napari: a grid of 12", call(lambda: setattr(viewer.canvas.grid, "enabled", True)))
    viewer.canvas.grid.enabled = False
    viewer.canvas.grid.shape = 1, 2
    viewer.canvas.grid.enabled = True  # or Compare would find its grid ready
    viewer.canvas.grid.enabled = False
    viewer.layers.clear()


def fuse_jobs(viewer, pictures, scans):
    widget = dock(viewer, "Fuse")
    row("Warm up", wait_until(lambda: widget.warm_up.is_done))
    for paths, shape in ((pictures, STACK[1:]), (scans, STACK)):
        viewer.layers.clear()
        size, timings = "×".join(map(str, shape)), []
        row(f"Read two files, {size}", read(widget, paths))
        for method in METHODS:
            widget.chooser.method.setCurrentText(method)
            wait_until(lambda: widget.warm_up.is_done)
            timings.append(run(widget, widget.fuse_button.click))
            viewer.layers.pop()
        row(f"Fuse by `{next(iter(METHODS))}`, {size}", timings[0])
        row(f"Fuse by any other method, {size}", *timings[1:])
        widget.chooser.method.setCurrentIndex(0)
        row(f"Check lesions, {size}", run(widget, widget.inspection.check_button.click))
        row(f"Contribution, {size}", run(widget, widget.inspection.contribution_button.click))
    tools = widget.alignment
    row(f"Register, {size}", run(widget, tools.register_button.click, tools.check.currentIndex))


def compare_jobs(viewer, pictures):
    widget = dock(viewer, "Compare")
    viewer.layers.clear()
    read(widget, pictures)
    grid, job = widget.grid, f"Compare {len(METHODS)} methods, and show the grid"
    row(job, run(widget, widget.compare_button.click, lambda: grid.is_complete))
    row("Leave the grid", run(widget, widget.hide_grid, lambda: grid.steps.is_done))
    row("Keep them all", run(widget, widget.keep_button.click, lambda: grid.steps.is_done))


def run_batch(viewer, pairs, output):
    widget = dock(viewer, "Batch")
    widget.output.set_path(output)
    pairing = wait_until(widget.run_button.isEnabled, lambda: widget.base.set_path(pairs))
    return pairing, run(widget, widget.run_button.click)


def folder_jobs(viewer, folder):
    row(f"Batch of {PAIRS} pairs", *run_batch(viewer, folder / "pairs", folder / "fused"))
    widget = dock(viewer, "Train")
    widget.data.add(folder / "pairs")
    widget.form.steps.setValue(STEPS)
    row(f"Train for {STEPS} steps", run(widget, widget.train_button.click))


def main(folder):
    pictures, scans = write_inputs(folder)
    viewer = open_viewer(folder)
    print("| job | time, s | longest stall, ms | less drawing, ms |\n|---|---|---|---|")
    napari_alone(viewer)
    fuse_jobs(viewer, pictures, scans)
    compare_jobs(viewer, pictures)
    folder_jobs(viewer, folder)
    viewer.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
