"""The benchmarks' inputs, all made from the synthetic sample. It loads no torch."""

from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

import napari_medfuse as mf

SHAPES = {
    "181×217": (181, 217),
    "512×512": (512, 512),
    "4096×4096": (4096, 4096),
    "PET/CT": (300, 512, 512),
    "4×12×128×128": (4, 12, 128, 128),
}
SIDES = "mri", "pet"


def stretched(modality, shape):
    sample = mf.sample(modality)
    plane = ndimage.zoom(sample.data, np.divide(shape[-2:], sample.grid), order=1)
    return mf.Volume(np.broadcast_to(plane, shape).copy(), display=sample.display)


def sample_pair(shape):
    """The sample's MRI, and its PET in colour, on one grid."""
    return stretched("MRI", shape), stretched("PET", shape)


def scan(modality, shape, spacing, dtype):
    plane, data = stretched(modality, shape[1:]), np.empty(shape, dtype)
    for index in range(len(data)):
        data[index] = np.roll(plane.data, index % 7, axis=0)
    affine = np.diag([*spacing, 1])
    affine[:3, 3] = np.divide(spacing, 2)
    return mf.Volume(data, affine=affine, millimetres=True, display=plane.display)


def study(slices):
    ct = scan("CT", (slices, 512, 512), (3, 1, 1), np.int16)
    return ct, scan("PET", (slices, 128, 128), (3.27, 4, 4), np.float32)


def case(size):
    """A base of one of the `SHAPES`, and an overlay in colour on a grid a quarter as fine."""
    shape = SHAPES[size]
    if size == "PET/CT":
        return study(shape[0])
    coarse = (*shape[:-2], shape[-2] // 4, shape[-1] // 4)
    return [
        replace(each, affine=np.diag([*np.divide(shape, each.grid), 1]), millimetres=True)
        for each in (stretched("MRI", shape), stretched("PET", coarse))
    ]


def write_case(size, folder):
    """Write it into the two folders of a batch, and give the paths."""
    name = "case.tif" if len(SHAPES[size]) == 2 else "case.nii.gz"
    paths = [folder / side / name for side in SIDES]
    for volume, path in zip(case(size), paths, strict=True):
        mf.write(volume, path)
    return paths


def result_suffix(size):
    return ".png" if len(SHAPES[size]) == 2 else ".nii.gz"


def write_pairs(root, count, side):
    """The sample as a grey and a colour PNG, shifted a little in each pair."""
    for name, volume in zip(SIDES, sample_pair((side, side)), strict=True):
        (root / name).mkdir()
        colours = volume.windowed().display.render(volume.data).colours
        picture = np.rint(255 * colours).astype(np.uint8).squeeze()
        for number in range(count):
            shifted = np.roll(picture, number % 7, axis=0)
            Image.fromarray(shifted).save(root / name / f"case{number}_{name}.png")
