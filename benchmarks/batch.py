"""Time `medfuse batch` as users run it: its memory as pairs grow, and every core against one.

python benchmarks/batch.py [memory] [cores] [--pairs N] [--method M]

Peak memory is the resident size, sampled ten times a second. Holding a run to one core needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import napari_medfuse as mf
from inputs import write_pairs
from napari_medfuse.methods import DEFAULT_METHOD


def run(root, output, method, cores=None):
    """Seconds, and the peak megabytes of the command and of its largest worker."""
    command = [sys.executable, "-m", "napari_medfuse.cli", "batch", "mri", "pet", "-o", output]
    pin = (lambda: os.sched_setaffinity(0, cores)) if cores else None
    started, peaks = time.perf_counter(), [0, 0]
    with psutil.Popen(
        [*command, "-m", method], cwd=root, stdout=subprocess.DEVNULL, preexec_fn=pin
    ) as batch:
        while batch.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for process in (batch, *batch.children()):
                    is_worker = process is not batch
                    peaks[is_worker] = max(peaks[is_worker], process.memory_info().rss / 1e6)
            time.sleep(0.1)
    if batch.returncode:
        raise mf.MedfuseError("The batch failed.")
    return time.perf_counter() - started, *peaks


def memory(arguments):
    print("| pairs of 16×16 | seconds | command, MB | each worker, MB | nothing to redo, s |")
    print("|---|---|---|---|---|")
    for count in (100, 10_000):
        with tempfile.TemporaryDirectory() as root:
            write_pairs(Path(root), count, 16)
            seconds, command, worker = run(root, "out", "blend")
            again = run(root, "out", "blend")[0]
        print(f"| {count:,} | {seconds:.1f} | {command:.0f} | {worker:.0f} | {again:.1f} |")


def cores(arguments):
    usable = sorted(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as root:
        write_pairs(Path(root), arguments.pairs, 256)
        one = run(root, "one", arguments.method, usable[:1])[0]
        every = run(root, "every", arguments.method)[0]
    print(
        f"{arguments.pairs:,} pairs of 256×256 by {arguments.method}: {one:.1f} s on one core, "
        f"{every:.1f} s on {len(usable)}, {one / every:.2f}× as fast"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["memory", "cores"])
    parser.add_argument("--pairs", type=int, default=1000)
    parser.add_argument("--method", default=DEFAULT_METHOD)
    given = parser.parse_args()
    for name in given.parts:
        {"memory": memory, "cores": cores}[name](given)
