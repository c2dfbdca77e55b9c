"""Correcting an image's position by mutual information."""

from dataclasses import replace
from numbers import Integral
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from napari_medfuse import progress
from napari_medfuse.devices import on_all_cores
from napari_medfuse.errors import MedfuseError
from napari_medfuse.geometry.registration_images import MIN_SIDE, Field, shrink
from napari_medfuse.geometry.registration_search import find_pose
from napari_medfuse.volume import Volume, as_volume, describe_shape

Transform = Literal["rigid", "affine"]

# The most voxels across the working copies of the smaller and the larger field of view.
_FINEST_SIDES = {2: (512, 2048), 3: (100, 180)}
_MOST_THREADS = 4  # a step of the search has about that many batches


def register(
    fixed: Volume | ArrayLike,
    moving: Volume | ArrayLike,
    transform: Transform = "rigid",
    *,
    seed: int = 0,
) -> Volume:
    """`moving` with the same voxels, and an affine that puts its anatomy on that of `fixed`.

    "rigid" shifts and turns; "affine" also scales and shears. Both images are 2D, or both are 3D;
    a time series goes by its mean, and colour by its luminance. An image with no affine lies at
    its pixels' indices. The same `seed` gives the same result.
    """
    fixed, moving = as_volume(fixed, "fixed"), as_volume(moving, "moving")
    if transform not in get_args(Transform):
        raise MedfuseError(f"There is no transform {transform!r}. Use 'rigid' or 'affine'.")
    if not isinstance(seed, Integral) or seed < 0:
        raise MedfuseError(f"The seed is {seed!r}. Give a whole number, 0 or more.")
    (fixed_field, fixed_basis), (moving_field, moving_basis) = _field(fixed), _field(moving)
    if fixed_field.ndim != moving_field.ndim or len(fixed_basis) != len(moving_basis):
        raise MedfuseError(
            f"'{fixed.name}' is {describe_shape(fixed.grid)} and '{moving.name}' is "
            f"{describe_shape(moving.grid)}. Registration needs two 2D images, two single slices "
            "or two volumes. Pick the matching slice of the volume, or a volume for both."
        )

    with progress.part(0, 1, "Registering"):
        found = _correction(fixed, fixed_field, moving, moving_field, transform, seed)
    # Single slices were registered within their planes, which now coincide.
    correction = np.eye(len(fixed_basis))
    correction[-len(found) :, -len(found) :] = found
    whole = np.eye(len(moving.grid) + 1)
    whole[-len(correction) :, -len(correction) :] = (
        fixed_basis @ correction @ np.linalg.inv(moving_basis)
    )
    return replace(
        moving,
        affine=whole if moving.affine is None else whole @ moving.affine,
        frame_of_reference=fixed.frame_of_reference,
        millimetres=fixed.millimetres,
        adrift=fixed.adrift,
    )


def _field(volume: Volume) -> tuple[Field, np.ndarray]:
    """A volume's spatial grid, and the rigid matrix from that field's world to the volume's.

    A single slice gives a 2D field, whose world is the last two axes of that matrix.
    """
    shape = volume.grid[-3:]
    side = len(shape) + 1
    affine = np.eye(side) if volume.affine is None else volume.affine[-side:, -side:]
    kept = [axis for axis, size in enumerate(shape) if size > 1]
    if len(kept) < 2 or min(shape[axis] for axis in kept) < MIN_SIDE:
        raise MedfuseError(
            f"'{volume.name}' is {describe_shape(volume.grid)}, which is too thin to register. "
            f"Use a single slice, or an image with at least {MIN_SIDE} voxels along each axis."
        )
    if len(kept) == len(shape):
        return Field(shape, affine), np.eye(side)

    normal = np.cross(*affine[:3, kept].T)
    nearest = np.abs(normal).argmax()
    normal /= np.linalg.norm(normal) * np.sign(normal[nearest])
    # In-plane axes from the world's, so that the way a slice is stored doesn't mirror it.
    across = np.cross(normal, np.eye(3)[(nearest + 1) % 3])
    across /= np.linalg.norm(across)
    basis = np.eye(4)
    basis[:3] = np.transpose(
        [normal, np.cross(across, normal), across, normal * (normal @ affine[:3, 3])]
    )
    in_plane = np.linalg.solve(basis, affine)[1:, [*kept, 3]]
    return Field(tuple(shape[axis] for axis in kept), in_plane), basis


def _correction(
    fixed: Volume,
    fixed_field: Field,
    moving: Volume,
    moving_field: Field,
    transform: Transform,
    seed: int,
) -> np.ndarray:
    """The matrix from `moving_field`'s world to `fixed_field`'s."""
    # Samples are drawn in the smaller field of view, where most of them overlap the other.
    pair = [(moving, moving_field), (fixed, fixed_field)]
    swapped = fixed_field.side < moving_field.side * (1 - 1e-6)
    (small, small_field), (large, large_field) = pair[::-1] if swapped else pair
    if small_field.side < (MIN_SIDE - 1) * large_field.spacing.min():
        raise MedfuseError(
            f"All of '{small.name}' fits within a few voxels of '{large.name}', so there is "
            "nothing to register by. Give both their true pixel size, in the same unit."
        )
    small_side, large_side = _FINEST_SIDES[small_field.ndim]
    finest = max(small_field.side / small_side, min(field.spacing.min() for _, field in pair))
    coarsest = max(finest, large_field.side / large_side)
    with progress.part(0, 0.15):
        blurred = _is_blurred(small, small_field, large_field)
        small_grey = shrink(small, small_field, finest, blurred=blurred)
    with progress.part(0.15, 0.3):
        blurred = _is_blurred(large, large_field, small_field)
        large_grey = shrink(large, large_field, coarsest, blurred=blurred)
    with progress.part(0.3, 1), on_all_cores(_MOST_THREADS) as run:
        affine = transform == "affine"
        pose = find_pose(small_grey, large_grey, finest, affine=affine, seed=seed, run=run)
    return np.linalg.inv(pose) if swapped else pose


def _is_blurred(volume: Volume, field: Field, other: Field) -> bool:
    """Whether it is an emission scan or, as NIfTI names no modality, has voxels like one."""
    if volume.modality:
        return volume.modality in ("PT", "NM")
    return field.spacing.min() >= 2 * other.spacing.min()
