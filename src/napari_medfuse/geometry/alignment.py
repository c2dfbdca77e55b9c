"""How an overlay lies on a base. As in napari, an image with fewer axes repeats along the rest."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, get_args

import numpy as np

from napari_medfuse.errors import MedfuseError
from napari_medfuse.volume import Volume, describe_shape

Align = Literal["auto", "position", "fit"]
"""auto places the overlay by position, but refuses if that is in doubt. position confirms that
the images may be fused as they lie. fit stretches it over the base."""
MAX_VOXEL_RATIO = 10_000
FIRST_FACE = -0.5 - 1e-6
"""The index at which a grid begins, moved so that rounding never decides for a point on a face."""


@dataclass(frozen=True, eq=False)
class Alignment:
    grid: tuple[int, ...]
    """The result's shape: the base's, after any leading axes that only the overlay has."""
    affine: np.ndarray | None
    """The result's index to the world."""
    transform: np.ndarray | None
    """The result's index to the overlay's, as (m, n + 1). None if their voxels coincide."""


def _lies_in_a_patient(volume: Volume) -> bool:
    return volume.affine is not None and volume.millimetres and not volume.adrift


def doubt_about(base: Volume, overlay: Volume) -> str | None:
    """Why the two images' positions may not compare, as the end of a sentence about them."""
    frames = base.frame_of_reference, overlay.frame_of_reference
    if None not in frames and frames[0] != frames[1]:
        patients = {each.origin.patient_id for each in (base, overlay)}
        whose = ", and of different patients" if len(patients) > 1 and all(patients) else ""
        return f"are in different frames of reference{whose}"
    for scan, other, role in ((base, overlay, "overlay"), (overlay, base, "base")):
        if _lies_in_a_patient(scan) and (other.adrift or other.affine is None):
            return f"may not line up: the {role} has no position in the patient"
    return None


def affine_or_identity(volume: Volume) -> np.ndarray:
    return np.eye(len(volume.grid) + 1) if volume.affine is None else volume.affine


def fitted(base: Volume, overlay: Volume) -> Volume:
    """The overlay, stretched so that its edges lie on the base's along the axes that they share."""
    shared = min(len(base.grid), len(overlay.grid), 3)
    scale = np.divide(base.grid[-shared:], overlay.grid[-shared:])
    stretch = np.diag([*scale, 1.0])
    stretch[:-1, -1] = (scale - 1) / 2
    affine, last = np.eye(len(overlay.grid) + 1), np.s_[-shared - 1 :, -shared - 1 :]
    affine[last] = affine_or_identity(base)[last] @ stretch
    return replace(
        overlay,
        affine=affine,
        millimetres=base.millimetres,
        adrift=base.adrift,
        frame_of_reference=base.frame_of_reference,
    )


def align(base: Volume, overlay: Volume, how: Align | np.ndarray = "auto") -> Alignment:
    """Place the overlay as `how` says, which may be a transform that is known already."""
    extra = max(0, len(overlay.grid) - len(base.grid))
    grid, affine = overlay.grid[:extra] + base.grid, affine_or_identity(base)
    if extra:
        affine = np.vstack(
            [affine_or_identity(overlay)[:extra], np.pad(affine, ((0, 0), (extra, 0)))]
        )
    transform = how if isinstance(how, np.ndarray) else _transform(base, overlay, affine, how)
    placed = None if base.affine is None else affine

    axes = len(overlay.grid)
    identity = np.eye(len(grid) + 1)[-axes - 1 : -1]
    if transform is None or (
        grid[-axes:] == overlay.grid and abs(transform - identity).max() < 1e-9
    ):
        return Alignment(grid, placed, None)
    if not (abs(transform[:, :-1]) <= MAX_VOXEL_RATIO).all():
        raise MedfuseError(
            f"One voxel of '{base.name}' spans over {MAX_VOXEL_RATIO:,} of '{overlay.name}'. "
            "Check the voxel size of each, and its unit."
        )
    if not _overlap(grid, overlay.grid, transform):
        raise MedfuseError(
            f"'{overlay.name}' and '{base.name}' don't overlap, so there is nothing to fuse. "
            "Register one to the other, or correct their scale and translation."
        )
    return Alignment(grid, placed, transform)


def _transform(base: Volume, overlay: Volume, affine: np.ndarray, how: Align) -> np.ndarray | None:
    if how not in get_args(Align):
        raise MedfuseError(f"align={how!r} is unknown. Use one of {', '.join(get_args(Align))}.")
    if how == "fit":
        overlay = fitted(base, overlay)
    elif base.affine is None and overlay.affine is None:
        if base.grid == overlay.grid:
            return None
        raise MedfuseError(
            f"'{base.name}' is {describe_shape(base.grid)} and '{overlay.name}' is "
            f"{describe_shape(overlay.grid)}, and nothing says where one lies on the other. If "
            'they show the same field, fit one to the other (align="fit", --align fit).'
        )
    elif base.grid == overlay.grid and any(
        one.millimetres and (other.affine is None or (other.adrift > one.adrift and how == "auto"))
        for one, other in ((base, overlay), (overlay, base))
    ):
        return None  # such as a map computed from the scan's own array
    elif how == "auto" and (doubt := doubt_about(base, overlay) or _unlike_sizes(base, overlay)):
        raise MedfuseError(
            f"'{base.name}' and '{overlay.name}' {doubt}. Register them (`register`, --register), "
            'fit one to the other (align="fit", --align fit), or confirm that they lie right '
            '(align="position", --align position).'
        )
    return np.linalg.solve(affine_or_identity(overlay), affine[-len(overlay.grid) - 1 :])[:-1]


def _unlike_sizes(base: Volume, overlay: Volume) -> str | None:
    if any(x.affine is None and y.millimetres for x, y in ((base, overlay), (overlay, base))):
        return "may not line up: only one has a pixel size"
    return None


def index_bounds(grid: tuple[int, ...], transform: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box around a grid's outer faces, after the transform."""
    corners = np.array(list(product(*[(-0.5, size - 0.5) for size in grid], [1.0])))
    moved = corners @ transform.T
    return moved.min(0), moved.max(0)


def _overlap(grid: tuple[int, ...], other: tuple[int, ...], transform: np.ndarray) -> bool:
    """Whether each grid's box reaches the other, seen along either one's axes."""
    views = [(grid, other, transform)]
    if len(grid) == len(other):
        inverse = np.linalg.pinv(np.vstack([transform, np.eye(len(grid) + 1)[-1]]))
        views.append((other, grid, inverse[:-1]))
    for moved, fixed, matrix in views:
        low, high = index_bounds(moved, matrix)
        if (high < -0.5 + 1e-6).any() or (low > np.array(fixed) - 0.5 - 1e-6).any():
            return False
    return True
