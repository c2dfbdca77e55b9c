"""Time each feature as users run it: all cores, the default allocator, fresh processes.

python benchmarks/jobs.py [--device DEVICE] [--only FEATURE ...] [python] [commands] [many]

It gives wall time and peak memory, and the longest wait between two chances to cancel. It needs
Linux or macOS, and no data.
"""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

import napari_medfuse as mf
from inputs import SHAPES, SIDES, case, result_suffix, write_case, write_pairs
from napari_medfuse.methods import METHODS

FEATURES = [*METHODS, "score", "probe", "resample", "register", "write", "read"]
PAIRS, TRAINED_PAIRS, STEPS = 1000, 20, 50


def peak_gigabytes(usage=None):
    peak = (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def fresh_processes():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)


def timed(job, *arguments, **keywords):
    started = time.perf_counter()
    result = job(*arguments, **keywords)
    return time.perf_counter() - started, result


def print_row(label, cells):
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def print_heading(label, columns):
    print_row(label, columns)
    print("|---" * (len(columns) + 1) + "|")


def figures(values):
    return [f"{value:.2f}" if value < 10 else f"{value:.1f}" for value in values]


def prepared(feature, size, device, folder):
    """The job to time."""
    base, overlay = case(size)
    if feature in METHODS:
        return lambda: mf.fuse(base, overlay, feature, device=device)
    if feature == "probe":
        return lambda: mf.probe(base, overlay, device=device)
    if feature == "resample":
        turn = np.eye(len(overlay.affine))
        turn[-3:-1, -3:-1] = [[np.cos(0.1), -np.sin(0.1)], [np.sin(0.1), np.cos(0.1)]]
        turned = replace(overlay, affine=turn @ overlay.affine)
        return lambda: mf.fuse(base, turned, "blend", device=device)
    if feature == "register":
        moved = replace(overlay, data=np.roll(overlay.data, overlay.grid[-1] // 30, -1))
        return lambda: mf.register(base, moved)
    fused = mf.fuse(base, overlay, "blend", device=device)
    if feature == "score":
        return lambda: mf.score(base, overlay, fused, device=device)
    path = Path(folder, "fused" + result_suffix(size))
    if feature == "write":
        return lambda: mf.write(fused, path, overwrite=True)
    mf.write(fused, path, overwrite=True)
    return lambda: mf.read(path)


def in_python(feature, size, device):
    """Seconds, the longest wait to cancel, and the peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        prepared(feature, next(iter(SHAPES)), device, folder)()
        job, ticks = prepared(feature, size, device, folder), []
        with mf.watched(lambda *_: ticks.append(time.perf_counter())):
            started = time.perf_counter()
            job()
        ticks = [started, *ticks, time.perf_counter()]
    return ticks[-1] - started, np.diff(ticks).max(), peak_gigabytes()


def peaks_of(by_size):
    by_size = dict(zip(SHAPES, by_size, strict=True))
    return by_size["181×217"], by_size["4096×4096"], by_size["PET/CT"]


PEAKS = ["GB, 181×217", "GB, 4096×4096", "GB, PET/CT"]


def python(device, only):
    print_heading("seconds", [*SHAPES, "cancel", *PEAKS])
    with fresh_processes() as pool:
        for feature in only:
            runs = (pool.submit(in_python, feature, size, device).result() for size in SHAPES)
            seconds, waits, peaks = zip(*runs, strict=True)
            print_row(f"`{feature}`", figures([*seconds, max(waits), *peaks_of(peaks)]))


def command(words, folder):
    """Seconds from start to exit, and the peak memory of its largest process."""
    child = subprocess.Popen(
        [sys.executable, "-m", "napari_medfuse.cli", *map(str, words)],
        cwd=folder,
        env=os.environ | {"MEDFUSE_WEIGHTS": f"{folder}/weights"},
        stdout=subprocess.DEVNULL,
    )
    seconds, (_, child.returncode, usage) = timed(os.wait4, child.pid, 0)
    if child.returncode:
        sys.exit(f"medfuse {words} failed.")
    return seconds, peak_gigabytes(usage)


def commands(device, only):
    lines = ["fuse", *(f"fuse --no-score -m {name}" for name in METHODS if name in only)]
    lines += ["fuse --no-score --register"] * ("register" in only) + ["score"] * ("score" in only)
    print_heading("`medfuse`, seconds", [*SHAPES, *PEAKS])
    with tempfile.TemporaryDirectory() as root, fresh_processes() as pool:
        folders = {size: Path(root, str(number)) for number, size in enumerate(SHAPES)}
        # A child's peak memory starts at its parent's, so this process holds no image.
        paths = {size: pool.submit(write_case, size, folders[size]).result() for size in SHAPES}
        for name, *flags in map(str.split, lines):
            runs = []
            for size, folder in folders.items():
                fused = "fused" + result_suffix(size)
                rest = [fused] if name == "score" else ["-o", fused, "--overwrite", *flags]
                runs.append(command([name, *paths[size], *rest, "--device", device], folder))
            seconds, peaks = zip(*runs, strict=True)
            print_row(f"`{' '.join([name, *flags])}`", figures([*seconds, *peaks_of(peaks)]))


def batch_in_python(folder, device):
    from napari_medfuse.batch.pairing import pair_folders
    from napari_medfuse.batch.running import run_batch
    from napari_medfuse.batch.settings import Settings

    pairs = pair_folders(*(folder / side for side in SIDES))
    return timed(run_batch, pairs, folder / "by-python", Settings(device=device))[0]


def train_in_python(folder, device):
    os.environ["MEDFUSE_WEIGHTS"] = f"{folder}/weights"
    from napari_medfuse.batch.training_sources import find_sources
    from napari_medfuse.training.plan import Plan
    from napari_medfuse.training.run import Training

    training = Training(
        Plan(folder / "first.safetensors", settings={"steps": STEPS}, device=device)
    )
    return timed(lambda: training.run(*find_sources([folder], [], True, lambda _: None)))[0]


def many(device, _):
    print_heading("256×256 files", ["Python, s", "`medfuse`, s", "GB"])
    with tempfile.TemporaryDirectory() as root, fresh_processes() as pool:
        large, small = Path(root, "large"), Path(root, "small")
        for folder, count in ((large, PAIRS), (small, TRAINED_PAIRS)):
            folder.mkdir()
            pool.submit(write_pairs, folder, count, 256).result()
        for label, job, folder, line in (
            (f"batch of {PAIRS:,} pairs", batch_in_python, large, "batch mri pet -o by-command"),
            (
                f"train for {STEPS} steps",
                train_in_python,
                small,
                f"train . --steps {STEPS} -o second.safetensors",
            ),
            (
                f"benchmark of two methods on {TRAINED_PAIRS} pairs",
                None,
                small,
                "benchmark mri pet -o report -m learned-pyramid dwt",
            ),
        ):
            in_process = figures([pool.submit(job, folder, device).result()]) if job else [""]
            by_command = command([*line.split(), "--device", device], folder)
            print_row(label, [*in_process, *figures(by_command)])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=["python", "commands", "many"])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", nargs="+", default=FEATURES, choices=FEATURES)
    given = parser.parse_args()
    for name in given.parts:
        {"python": python, "commands": commands, "many": many}[name](given.device, given.only)
        print()
