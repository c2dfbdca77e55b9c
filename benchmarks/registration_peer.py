"""`register` beside SimpleITK's usual multi-resolution recipe: time and accuracy on known moves.

OMP_NUM_THREADS=1 python benchmarks/registration_peer.py SCANS [TRIES]

The recipe is rigid, from aligned centres, with Mattes mutual information in 50 bins on random
samples, and gradient descent on three levels that are shrunk by 4, 2 and 1. Tuned, it takes
steps that shorten at each turn and leaves its gradients unsmoothed, which is more accurate on the
PET/CT. Each way runs once before any is timed.
"""

import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import napari_medfuse as mf
from registration import PAIRS, offsets_after_move, spacing


def as_image(volume):
    image = sitk.GetImageFromArray(np.asarray(volume.data, np.float32))
    image.SetSpacing(spacing(volume)[::-1].tolist())
    image.SetDirection((volume.affine[:3, :3] / spacing(volume))[::-1, ::-1].ravel().tolist())
    image.SetOrigin(volume.affine[2::-1, 3].tolist())
    return image


def usual_recipe(fixed, moving, seed, sampled, tuned=False):
    images = as_image(fixed), as_image(moving)
    start = sitk.CenteredTransformInitializer(
        *images, sitk.Euler3DTransform(), sitk.CenteredTransformInitializerFilter.GEOMETRY
    )
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(50)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(sampled, seed)
    method.SetInterpolator(sitk.sitkLinear)
    if tuned:
        method.SetOptimizerAsRegularStepGradientDescent(4.0, 0.01, 200, 0.7, 1e-8)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
    else:
        method.SetOptimizerAsGradientDescent(1.0, 100, 1e-6, 10)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([2, 1, 0])
    method.SetInitialTransform(start)
    try:
        found = method.Execute(*images)
    except RuntimeError:  # it has left the overlap, which counts as a miss
        return moving
    corners = np.array([found.TransformPoint(point[::-1])[::-1] for point in np.eye(4)[:, :3]])
    to_moving = np.eye(4)
    to_moving[:3] = np.vstack([corners[:3] - corners[3], corners[3]]).T
    return replace(moving, affine=np.linalg.solve(to_moving, moving.affine))


def main(scans, tries="6"):
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    ways = {
        "`register`": mf.register,
        "SimpleITK, 1% sampled": partial(usual_recipe, sampled=0.01),
        "SimpleITK, 10% sampled": partial(usual_recipe, sampled=0.1),
        "SimpleITK tuned, 1% sampled": partial(usual_recipe, sampled=0.01, tuned=True),
        "SimpleITK tuned, 3% sampled": partial(usual_recipe, sampled=0.03, tuned=True),
    }
    pairs = {
        name: [mf.read(Path(scans, path)) for path in PAIRS[name]]
        for name in ("brain-t2-t1", "sts042-ct-pet")
    }
    for way in ways.values():
        way(*pairs["sts042-ct-pet"], seed=1)
    print("| pair | by | mean error within a voxel | median error, mm | CPU s |")
    print("|---|---|---|---|---|")
    for name, pair in pairs.items():
        voxel = max(spacing(volume).max() for volume in pair)
        for label, way in ways.items():
            seeds, started = range(100, 100 + int(tries)), time.process_time()
            offsets = [offsets_after_move(*pair, seed, way) for seed in seeds]
            seconds = (time.process_time() - started) / len(seeds)
            errors = np.linalg.norm(offsets, axis=1).mean(1)
            within = f"{(errors <= voxel).sum()}/{len(seeds)}"
            print(f"| {name} | {label} | {within} | {np.median(errors):.1f} | {seconds:.2f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
