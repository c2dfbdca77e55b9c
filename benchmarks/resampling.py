"""Resampling an overlay onto a base, slice by slice, beside SimpleITK's resampler on one thread.

python benchmarks/resampling.py

The times are CPU milliseconds a slice, the least of five runs. Each run makes a new `Resampler`, so
reading and blurring count. SimpleITK does the whole volume in one call, from an image that it holds
already, after its recursive Gaussian where the overlay is the finer. It needs no data.
"""

import time
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from inputs import study
from napari_medfuse.geometry.alignment import align
from napari_medfuse.geometry.resample import Resampler
from registration import known_move, spacing
from registration_peer import as_image

SLICES = 64


def ours(base, overlay):
    transform = align(base, overlay).transform

    def run():
        resampler = Resampler(overlay, transform)
        for index in range(len(base.data)):
            plane = np.column_stack([transform[:, 1:3], transform @ [index, 0, 0, 1]])
            resampler.plane(plane, base.grid[1:])

    return run


def simpleitk(base, overlay):
    grid, image = as_image(base), as_image(overlay)
    sigmas = np.sqrt(np.maximum(spacing(base) ** 2 - spacing(overlay) ** 2, 0))[::-1] / 2.355

    def run():
        source = image
        for axis in np.flatnonzero(sigmas).tolist():
            source = sitk.RecursiveGaussian(source, sigmas[axis], direction=axis)
        sitk.Resample(source, grid, sitk.Transform(), sitk.sitkLinear, np.nan)

    return run


def milliseconds(run):
    times = []
    for _ in range(6):
        started = time.process_time()
        run()
        times.append(time.process_time() - started)
    return 1000 * min(times[1:]) / SLICES


def turned(volume):
    centre = volume.affine[:3] @ [*np.divide(volume.grid, 2), 1]
    return replace(volume, affine=known_move(0, centre) @ volume.affine)


def main():
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    ct, pet = study(SLICES)
    cases = {
        "128×128 PET onto 512×512 CT": (ct, pet),
        "The same, turned by 15°": (ct, turned(pet)),
        "CT onto CT, turned by 15°": (ct, turned(ct)),
        "CT onto PET, with the blur": (pet, ct),
        "CT onto PET, with the blur, turned by 15°": (pet, turned(ct)),
    }
    print("| ms a slice | `Resampler` | SimpleITK |\n|---|---|---|")
    for label, pair in cases.items():
        times = (f"{milliseconds(way(*pair)):.2f}" for way in (ours, simpleitk))
        print(f"| {label} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
