"""Fuse a 512×512 CT with a coarser PET: growth, memory, cores, and a whole job from file to file.

python benchmarks/volume.py [--device DEVICE] [--slices N] [METHOD ...]

Extra memory is the process's peak, with Python and torch in it, less the inputs and the result. The
floor is the method's kernel shared perfectly among the cores, or reading and writing if that takes
longer. It needs Linux or macOS, and no data.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

import napari_medfuse as mf
from inputs import scan, study
from jobs import figures, fresh_processes, peak_gigabytes, print_heading, print_row, timed
from napari_medfuse.methods import DEFAULT_METHOD, METHODS


def in_memory(method, slices, device, threads=None):
    """The seconds of the quicker of two runs, and the extra memory."""
    torch.set_num_threads(threads or torch.get_num_threads())
    mf.fuse(*study(2), method, device=device)
    ct, pet = study(slices)
    first = timed(mf.fuse, ct, pet, method, device=device)[0]
    second, fused = timed(mf.fuse, ct, pet, method, device=device)
    return min(first, second), peak_gigabytes() - sum(
        each.data.nbytes for each in (ct, pet, fused)
    ) / 1e9


def file_to_file(method, slices, device, suffix):
    """Seconds to read, to fuse, to write and to score."""
    mf.fuse(*study(2), method, device=device)
    with tempfile.TemporaryDirectory() as folder:
        *paths, output = (Path(folder, name + suffix) for name in ("ct", "pet", "fused"))
        for volume, path in zip(study(slices), paths, strict=True):
            mf.write(volume, path)
        reading, pair = timed(lambda: [mf.read(path) for path in paths])
        fusing, fused = timed(mf.fuse, *pair, method, device=device)
        writing, _ = timed(mf.write, fused, output)
        return reading, fusing, writing, timed(mf.score, *pair, fused, device=device)[0]


@torch.inference_mode()
def kernel_seconds(method):
    """For one slice on one thread, tensors in and out."""
    torch.set_num_threads(1)
    shown = [scan(name, (1, 512, 512), (1, 1, 1), np.float32) for name in ("CT", "PET")]
    pair = [torch.from_numpy(each.display.render(each.data[0]).colours.mean(-1)) for each in shown]
    arguments = *(each[None, None] for each in pair), METHODS[method].options()
    mf.fuse(*study(1), method, device="cpu")
    return np.median([timed(METHODS[method].fuse, *arguments)[0] for _ in range(15)])


def convolutions_in(seconds):
    torch.set_num_threads(1)
    image, kernel = torch.randn(1, 64, 64, 64), torch.randn(64, 64, 3, 3)
    count, end = 0, time.perf_counter() + seconds
    while time.perf_counter() < end:
        torch.nn.functional.conv2d(image, kernel)
        count += 1
    return count


def machine_scaling(cores):
    """What independent processes gain from all the cores: the most that any code can."""
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        list(pool.map(convolutions_in, [1] * cores))
        alone = pool.submit(convolutions_in, 3).result()
        return sum(pool.map(convolutions_in, [3] * cores)) / alone


def main(methods, slices, device):
    cores, few = torch.get_num_threads(), max(1, slices // 10)
    print(f"{cores} independent processes do {machine_scaling(cores):.2f}× the work of one.\n")
    with fresh_processes() as pool:

        def run(job, *arguments):
            return pool.submit(job, *arguments).result()

        kernels = {method: slices * run(kernel_seconds, method) for method in methods}
        sizes = f"{few} slices, s", f"{slices} slices, s", "extra memory, GB"
        print_heading("method", [*sizes, f"{cores} cores against 1", "1 core against its kernel"])
        for method in methods:
            short, _ = run(in_memory, method, few, device)
            (long, extra), (alone, _) = (
                run(in_memory, method, slices, device, n) for n in (cores, 1)
            )
            ratios = (f"{ratio:.2f}×" for ratio in (alone / long, alone / kernels[method]))
            print_row(f"`{method}`", [*figures([short, long, extra]), *ratios])

        print()
        print_heading(
            "seconds", ["read", "fuse", "write", "score", "file to file against its floor"]
        )
        for method, suffix in product(methods, (".nii", ".nii.gz")):
            read, fuse, write, _ = times = run(file_to_file, method, slices, device, suffix)
            ratio = (read + fuse + write) / max(kernels[method] / cores, read + write)
            print_row(f"`{method}`, {suffix}", [*figures(times), f"{ratio:.2f}×"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("methods", nargs="*", default=[DEFAULT_METHOD])
    parser.add_argument("--slices", type=int, default=300)
    parser.add_argument("--device", default="auto")
    main(**vars(parser.parse_args()))
