"""NIfTI-1 and NIfTI-2. nibabel handles the header; the voxels stream, so that nothing is copied."""

import logging
import math
import warnings
from contextlib import nullcontext, suppress
from itertools import product
from pathlib import Path
from typing import Any, BinaryIO, cast

import nibabel as nib
import numpy as np
from isal import igzip
from nibabel.spatialimages import HeaderDataError

from napari_medfuse.errors import MedfuseError
from napari_medfuse.io.formats import Header, check_scan_axes, stem_of, suffix_of
from napari_medfuse.io.notes import Note
from napari_medfuse.io.orientation import reversed_axes, with_axes
from napari_medfuse.io.slices import read_voxels, stored_type, write_voxels
from napari_medfuse.progress import checkpoint, steps
from napari_medfuse.volume import Volume, check_size, describe_shape

check = check_scan_axes

_RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MILLIMETRES_BY_CODE = {1: 1000.0, 3: 0.001}
_COMMENT = 6
_VECTOR, _RGB_VECTOR, _RGBA_VECTOR = 1007, 2003, 2004
_LONGEST_NIFTI1_AXIS = 32767
_QUIET = logging.Logger("nifti", logging.CRITICAL + 1)


def inspect(path: Path) -> Header:
    with _opened(path) as file:
        header = _header(file)
    return Header(_layout(header, path)[0], _note(header))


def read(path: Path) -> Volume:
    with _opened(path) as file:
        header = _header(file)
        grid, planes = _layout(header, path)
        file.seek(max(header.get_data_offset(), header.single_vox_offset))
        data = read_voxels(file, (planes, *grid), header.get_data_dtype())
        while isinstance(file, igzip.IGzipFile) and file.read(1 << 20):
            checkpoint()  # gzip finds damage only at the end, by its checksum
    rgb = planes > 1 or bool(data.dtype.names)
    if data.dtype.names:
        data = data.view(np.uint8).reshape(*grid, -1)
    else:
        data = _scaled(data, *header.get_slope_inter())
        data = np.moveaxis(data, 0, -1) if rgb else data[0]
    space, notes = _position(header, grid)
    affine = None if space is None else with_axes(space, len(grid))
    note = _note(header)
    sized, placed = affine is not None, bool(header["sform_code"] or header["qform_code"])
    volume = Volume(data, stem_of(path), rgb, affine, sized, sized and not placed, notes=notes)
    return note.applied(volume, header_has_position=True)


def _opened(path: Path) -> BinaryIO:
    """By its first bytes, since files often lose or keep a `.gz` that they shouldn't."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return cast(BinaryIO, igzip.open(path) if zipped else path.open("rb"))


def _header(file: BinaryIO) -> Any:
    start = file.read(348)
    if len(start) < 348:
        raise EOFError("it is cut short in its header")
    if start[344:347] != b"n+1" and start[4:7] != b"n+2":
        raise ValueError("it has no NIfTI header")
    file.seek(0)
    kind: Any = nib.Nifti1Header if start[344:347] == b"n+1" else nib.Nifti2Header
    with warnings.catch_warnings(action="ignore"):
        header = kind.from_fileobj(file, check=False)
    header.check_fix(logger=_QUIET)
    return header


def _note(header: Any) -> Note:
    comments = (each.content for each in header.extensions if each.get_code() == _COMMENT)
    notes = (Note.parse(comment.rstrip(b"\0")) for comment in comments)
    return next((note for note in notes if note != Note()), Note())


def _layout(header: Any, path: Path) -> tuple[tuple[int, ...], int]:
    """The grid, and the number of colour channels that are stored one after another."""
    shape = [int(size) for size in header.get_data_shape()]
    if len(shape) < 2 or min(shape) < 1:
        raise ValueError(f"its shape is {describe_shape(tuple(shape))}")
    intent, planes = header["intent_code"], 1
    is_colour = intent in (_RGB_VECTOR, _RGBA_VECTOR) or (
        intent == _VECTOR and header.get_data_dtype() == np.uint8  # as ITK writes colour
    )
    if len(shape) == 5 and shape[4] in (3, 4) and is_colour:
        planes = shape.pop()
    if len(shape) == 2 and (header["sform_code"] or header["qform_code"]):
        shape.append(1)  # a slice with a position
    frames = [size for size in shape[3:] if size > 1]
    if len(frames) > 1:
        raise MedfuseError(
            f"'{path}' has {len(frames)} axes besides those of space, and only one, such as time, "
            "can be read. Save the part to fuse in a file of its own."
        )
    grid = tuple(reversed(shape[:3] + frames))
    check_size(path.name, grid[-2:], math.prod(grid[:-2]))
    return grid, planes


def _scaled(stored: np.ndarray, slope: float | None, intercept: float | None) -> np.ndarray:
    """The real values, as int16 if they are all whole and fit, as in a CT."""
    if slope is None or (slope == 1 and not intercept) or stored.dtype.kind == "c":
        return stored
    intercept = intercept or 0.0
    dtype = np.result_type(stored.dtype, np.float32)
    if stored.dtype.kind in "iu" and slope.is_integer() and intercept.is_integer():
        ends = [float(end) * slope + intercept for end in (stored.min(), stored.max())]
        if min(ends) >= -(2**15) and max(ends) < 2**15:
            dtype = np.dtype(np.int16)
    real = stored.view(dtype) if dtype.itemsize == stored.itemsize else np.empty_like(stored, dtype)
    for index in np.ndindex(stored.shape[:-2]):
        checkpoint()
        real[index] = stored[index] * np.float64(slope) + intercept
    return real


def _position(header: Any, grid: tuple[int, ...]) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """The (z, y, x) affine in millimetres, and what the user should know of it."""
    unit_code = int(header["xyzt_units"]) & 7
    to_mm = np.diag([_MILLIMETRES_BY_CODE.get(unit_code, 1.0)] * 3 + [1.0])
    sform, qform = (_usable(header, name) for name in ("sform", "qform"))
    notes = []
    if sform is not None and qform is not None and _disagree(sform, qform, grid):
        notes.append("Its sform and qform give different positions; the sform is used.")
    if sform is None and header["sform_code"]:
        notes.append("Its sform is damaged; the qform is used.")
    if (ras := qform if sform is None else sform) is not None:
        return reversed_axes(_RAS_LPS @ to_mm @ ras), tuple(notes)
    if header["sform_code"] or header["qform_code"]:
        raise ValueError("its position, the sform or qform, is damaged")
    spacing = np.nan_to_num(header["pixdim"][1:4].astype(float), nan=1, posinf=1)
    if not unit_code and (spacing[: len(grid)] == 1).all():
        return None, ()
    warning = "It has a voxel size but no position, so left and right are unknown."
    return reversed_axes(to_mm @ np.diag([*spacing, 1])), (warning,) * (len(grid) > 2)


def _usable(header: Any, form: str) -> np.ndarray | None:
    with suppress(ValueError, HeaderDataError):  # a quaternion that is no rotation
        affine, _ = getattr(header, f"get_{form}")(coded=True)
        if affine is not None and np.isfinite(affine).all() and np.linalg.det(affine):
            return affine
    return None


def _disagree(sform: np.ndarray, qform: np.ndarray, grid: tuple[int, ...]) -> bool:
    """Whether they put a corner more than half a voxel apart."""
    corners = np.array(list(product(*((0, size - 1) for size in grid[::-1][:3]), (1,)))).T
    apart = np.linalg.norm((sform - qform) @ corners, axis=0).max()
    return bool(apart > np.linalg.norm(sform[:3, :3], axis=0).min() / 2)


def write(volume: Volume, file: BinaryIO, path: Path) -> None:
    header = _header_for(volume)
    # No name and no time go in the gzip header.
    zipped = suffix_of(path) == ".nii.gz"
    with igzip.IGzipFile("", "wb", 1, file, mtime=0) if zipped else nullcontext(file) as opened:
        stream = cast(BinaryIO, opened)
        header.write_to(stream)
        stream.write(bytes(header.get_data_offset() - stream.tell()))
        if header["intent_code"]:
            for channel in steps(range(volume.data.shape[-1])):
                write_voxels(volume, stream, channel)
        else:
            write_voxels(volume, stream)


def _header_for(volume: Volume) -> Any:
    shape, dtype = list(volume.grid[::-1]), stored_type(volume)
    kind: Any = nib.Nifti1Header if max(shape) <= _LONGEST_NIFTI1_AXIS else nib.Nifti2Header
    header = kind(endianness="<")
    if volume.rgb:
        channels = volume.data.shape[-1]
        if dtype == np.uint8:
            dtype = np.dtype([(name, "u1") for name in "RGBA"[:channels]])
        else:
            header["intent_code"] = _RGB_VECTOR if channels == 3 else _RGBA_VECTOR
            shape += [1] * (4 - len(shape)) + [channels]
    header.set_data_dtype(dtype)
    header.set_data_shape(shape)
    header.set_slope_inter(1, 0)
    if volume.affine is not None:
        ras = _RAS_LPS @ reversed_axes(with_axes(volume.affine, 3))
        spacing = np.linalg.norm(ras[:3, :3], axis=0)
        directions = ras[:3, :3] / spacing
        header["pixdim"][1:4] = spacing
        only_size = np.allclose(_RAS_LPS @ ras, np.diag([*spacing, 1]))
        if not (volume.adrift and volume.millimetres and only_size):  # invent no position
            header.set_sform(ras, "scanner")
            if np.allclose(directions.T @ directions, np.eye(3), atol=1e-4):  # a qform can't shear
                header.set_qform(ras, "scanner")
        header.set_xyzt_units("mm" if volume.millimetres else None)
    header.extensions.append(
        nib.nifti1.Nifti1Extension(_COMMENT, Note.of(volume).as_text().encode())
    )
    return header
