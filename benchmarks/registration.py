"""How often `register` undoes a known move of a real scan, and how long it takes.

python benchmarks/registration.py SCANS [TRIES [PAIR ...]]
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import napari_medfuse as mf

PAIRS = {
    "brain-t2-t1": ("ms01_nifti/study1_T2W.nii.gz", "ms01_nifti/study1_T1W.nii.gz"),
    "brain-flair-t1": ("ms01_nifti/study1_FLAIR.nii.gz", "ms01_nifti/study1_T1W.nii.gz"),
    "brain-flair-t2": ("ms01_nifti/study1_FLAIR.nii.gz", "ms01_nifti/study1_T2W.nii.gz"),
    "sts001-ct-pet": ("sts001_dicom/CT", "sts001_dicom/PET"),
    "sts002-ct-pet": ("sts002_nifti/CT_image.nii.gz", "sts002_nifti/PET_image.nii.gz"),
    "sts042-ct-pet": ("sts042_nifti/CT_image.nii.gz", "sts042_nifti/PET_image.nii.gz"),
    "sts002-ct-t1": ("sts002_nifti/CT_image.nii.gz", "sts002_nifti/MR_T1_image.nii.gz"),
    "sts042-ct-t1": ("sts042_nifti/CT_image.nii.gz", "sts042_nifti/MR_T1_image.nii.gz"),
}


def spacing(volume):
    return np.linalg.norm(volume.affine[:3, :3], axis=0)


def lattice(*volumes):
    """9×9×9 world points over the smallest field of view, corners included, as (4, 729)."""
    volume = min(volumes, key=lambda volume: np.prod(spacing(volume) * volume.grid))
    axes = [np.linspace(0, size - 1, 9) for size in volume.grid]
    return volume.affine @ np.reshape(np.meshgrid(*axes, 1.0), (4, -1))


def known_move(seed, centre):
    """A turn of 15° about a random axis through `centre`, and 30 mm in a random direction."""
    directions = np.random.default_rng(seed).normal(size=(2, 3))
    axis, direction = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    move = np.eye(4)
    move[:3, :3] = Rotation.from_rotvec(15 * axis, degrees=True).as_matrix()
    move[:3, 3] = centre - move[:3, :3] @ centre + 30 * direction
    return move


def offsets_after_move(fixed, moving, seed, register=mf.register):
    """From where the headers had each lattice point to where it ends, as (4, 729) millimetres."""
    points = lattice(fixed, moving)
    move = known_move(seed, points.mean(1)[:3])
    found = register(fixed, replace(moving, affine=move @ moving.affine), seed=seed)
    return found.affine @ np.linalg.solve(moving.affine, points) - points


def landmark_error(case, fixed, moving, seed=0):
    """The worst landmark's distance from its place, for a case in `expected.json`."""
    correction = mf.register(fixed, moving, seed=seed).affine @ np.linalg.inv(moving.affine)
    return max(
        np.linalg.norm(
            correction @ [*mark["moving_lps_mm"][::-1], 1] - [*mark["fixed_lps_mm"][::-1], 1]
        )
        for mark in case["landmarks"]
    )


def main(scans, tries="20", *names):
    scans, seeds = Path(scans), range(100, 100 + int(tries))
    for name in names or [*PAIRS, "landmarks"]:
        if name == "landmarks":
            for case in json.loads((scans / "expected.json").read_text())["registration"]:
                pair = mf.read(scans / case["fixed"]), mf.read(scans / case["moving"])
                errors = [landmark_error(case, *pair, seed) for seed in seeds]
                print(
                    f"{case['moving']}: {sum(e <= case['tolerance_mm'] for e in errors)}"
                    f"/{len(errors)} within {case['tolerance_mm']} mm, "
                    f"{min(errors):.1f}…{max(errors):.1f} mm; "
                    f"seed 0: {landmark_error(case, *pair):.1f} mm",
                    flush=True,
                )
            continue
        pair = [mf.read(scans / path) for path in PAIRS[name]]
        mf.register(*pair)  # loads the compiled code
        voxel, start = max(spacing(volume).max() for volume in pair), time.process_time()
        # Each image is the fixed one in half of the tries.
        offsets = np.array(
            [(-1) ** seed * offsets_after_move(*pair[:: (-1) ** seed], seed) for seed in seeds]
        )
        errors = np.linalg.norm(offsets, axis=1)
        scatter = np.linalg.norm(offsets - np.median(offsets, axis=0), axis=1).mean(1)
        means, worst = errors.mean(1), errors.max(1)
        print(
            f"{name}: voxel {voxel:.1f} mm; "
            f"mean error within it {(means <= voxel).sum()}/{len(seeds)} "
            f"(median {np.median(means):.1f}, most {means.max():.1f} mm); "
            f"worst point within it {(worst <= voxel).sum()}/{len(seeds)} "
            f"(most {worst.max():.1f} mm); "
            f"scatter at most {scatter.max():.1f} mm; "
            f"{(time.process_time() - start) / len(seeds):.2f} s each",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
