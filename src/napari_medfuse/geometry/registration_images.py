"""Small grey copies of the images, which are all that registration looks at."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_medfuse import progress
from napari_medfuse.display import BT601
from napari_medfuse.errors import MedfuseError
from napari_medfuse.geometry.blur import gaussian
from napari_medfuse.geometry.interpolation import on_curve
from napari_medfuse.volume import Volume

_BLOCK_VALUES = 1 << 22
_AIR_HU = -1000
_SHARPENING = 1.5
_HALO = 0.5  # of the typical tissue's value
_RANK_SHARE = 0.5
MIN_SIDE = 4


@dataclass(frozen=True, eq=False)
class Field:
    """Where a 2D or 3D grid lies."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:-1, :-1], axis=0)

    @property
    def side(self) -> float:
        """The side of a square or cube as large as the field of view."""
        return float(abs(np.linalg.det(self.affine)) * math.prod(self.shape)) ** (1 / self.ndim)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def centre(self) -> np.ndarray:
        return self.world((np.array(self.shape) - 1) / 2)

    def world(self, indices: np.ndarray) -> np.ndarray:
        return indices @ self.affine[:-1, :-1].T + self.affine[:-1, -1]

    def random_indices(self, count: int, random: np.random.Generator) -> np.ndarray:
        """(ndim, count) places, one in each of `count` equal runs of cells.

        So they cover the field evenly, and lie in memory order, which suits the cache.
        """
        indices = random.random((self.ndim, count))
        along = indices[-1]
        along += np.arange(count)
        along *= (self.shape[0] - 1) / count
        for axis, size in enumerate(self.shape[1:]):
            whole = np.floor(along)
            indices[axis] += whole
            along -= whole
            along *= size - 1
        return indices

    def factors(self, spacing: float) -> np.ndarray:
        """How many voxels along each axis make one of about `spacing`."""
        most = np.maximum(np.array(self.shape) // MIN_SIDE, 1)
        return np.clip(np.floor(spacing / self.spacing + 0.25), 1, most).astype(int)

    def coarser_affine(self, factors: np.ndarray, first: np.ndarray) -> np.ndarray:
        """The affine of every `factors`th voxel, from the index `first`."""
        step = np.diag([*factors, 1.0])
        step[:-1, -1] = first
        return self.affine @ step


@dataclass(frozen=True, eq=False)
class Grey(Field):
    """A field with float32 values in 0…1."""

    values: np.ndarray

    @property
    def mass_centre(self) -> np.ndarray:
        weights = self.values.ravel() + np.float64(1e-30)  # a level may be left with no mass
        return self.world(np.average(np.indices(self.shape).reshape(self.ndim, -1), 1, weights))

    def moved(self, matrix: np.ndarray) -> Self:
        return replace(self, affine=matrix @ self.affine)

    def at_spacing(self, spacing: float) -> "Grey":
        """A level of the pyramid: blurred to `spacing`, and with about that spacing."""
        factors = self.factors(spacing)
        first = (np.array(self.shape) - 1) % factors // 2
        sigmas = np.sqrt(np.maximum((spacing / self.spacing) ** 2 - 1, 0)) / 2.355
        values = self.values
        for axis, sigma in enumerate(sigmas):
            kept = slice(first[axis], None, factors[axis])
            values = gaussian(values, axis, sigma if sigma > 0.2 else 0, 3, kept)
        return Grey(values.shape, self.coarser_affine(factors, first), values)


def shrink(volume: Volume, field: Field, spacing: float, *, blurred: bool) -> Grey:
    """Average `volume`, which lies at `field`, over time and down to about `spacing`.

    `blurred` says that its edges are much softer than the other image's.
    """
    factors = field.factors(spacing)
    shape = np.array(field.shape) // factors
    first = np.array(field.shape) % factors // 2
    # A single slice is read with its axis of length 1, which `field` leaves out.
    spatial = volume.grid[-3:]
    kept = [axis for axis, size in enumerate(spatial) if size > 1]
    crop = [slice(None)] * len(spatial)
    for axis, start, stop in zip(kept, first, first + shape * factors, strict=True):
        crop[axis] = slice(start, stop)

    total, count = np.zeros(shape), np.zeros(shape, np.float32)
    rows = max(1, _BLOCK_VALUES // int(factors[0] * math.prod(field.shape[1:])))
    frames = np.ndindex(volume.grid[:-3])
    for frame, top in progress.steps(
        [(t, top) for t in frames for top in range(0, shape[0], rows)]
    ):
        bottom = min(top + rows, shape[0])
        crop[kept[0]] = slice(first[0] + top * factors[0], first[0] + bottom * factors[0])
        block = np.asarray(volume.data[(*frame, *crop)])
        with np.errstate(invalid="ignore", over="ignore"):
            if volume.rgb:
                block = block[..., :3] @ np.array(BT601)
            block = block.reshape(-1, *(shape * factors)[1:])
            if volume.units == "HU":  # scanners pad the corners with values far below air's
                block = np.maximum(block, np.float32(_AIR_HU))
            sums, counts = _block_sums(block, factors), factors.prod()
            if not np.isfinite(sums).all():
                known = np.isfinite(block)
                sums = _block_sums(np.where(known, block, 0), factors)
                counts = _block_sums(known, factors)
        total[top:bottom] += sums
        count[top:bottom] += counts

    known = count > 0
    means = np.divide(total, count, out=total, where=known)
    low, high = means.min(initial=np.inf, where=known), means.max(initial=-np.inf, where=known)
    if high - low <= 1e-12 * max(abs(low), abs(high)):
        raise MedfuseError(
            f"'{volume.name}' has one value throughout, or none, so there is nothing to register "
            "by. Pick an image that shows anatomy."
        )
    means -= low
    if not known.all():
        means[~known] = 0
    affine = field.coarser_affine(factors, first + (factors - 1) / 2)
    if blurred:
        means = _without_halo(means, Field(means.shape, affine).spacing)
    return Grey(means.shape, affine, _spread(means))


def _block_sums(block: np.ndarray, factors: np.ndarray) -> np.ndarray:
    for axis, factor in enumerate(factors):
        parts = np.moveaxis(block, axis, 0)
        total = parts[::factor].astype(np.float64)
        for offset in range(1, factor):
            total += parts[offset::factor]
        block = np.moveaxis(total, 0, axis)
    return block


def _sample(values: np.ndarray) -> np.ndarray:
    """Enough of the values for their quantiles, with both extremes."""
    picks = np.random.default_rng(0).integers(values.size, size=100_000)
    return np.append(values.ravel()[picks], [values.min(), values.max()])


def _above_air(values: np.ndarray) -> np.ndarray:
    """The values that look like tissue, if air is 0. Roots keep a hot tumour from counting much."""
    return values[values > np.sqrt(values).mean() ** 2 / 3]


def _without_halo(values: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Sharpen a blurred image, such as a PET, and clear the glow around the body.

    Mutual information would rather have that glow inside the other image's skin, which pulls a
    cropped scan inwards by about a voxel.
    """
    floor = _HALO * np.median(_above_air(_sample(values)))
    soft = values
    for axis, sigma in enumerate(spacing.prod() ** (1 / len(spacing)) / spacing):
        soft = gaussian(soft, axis, sigma, 4)
    cleared = np.maximum(values + _SHARPENING * (values - soft) - floor, 0)
    return cleared if np.ptp(cleared) else values


def _spread(values: np.ndarray) -> np.ndarray:
    """Map values to 0…1, partly by their rank among the tissue's.

    On a linear scale, the soft tissue of a CT or a PET falls into one or two of a histogram's
    bins. Ranked with the rest, noise in the air would fill most of them.
    """
    progress.checkpoint()
    sample = _sample(values)
    low, high = np.quantile(sample, [0.002, 0.998])
    if low == high:
        low, high = sample.min(), sample.max()
    tissue = _above_air(sample.clip(low, high) - low)
    knots = np.append(0, np.unique(np.quantile(tissue, np.linspace(0, 1, 33))))
    levels = _RANK_SHARE * np.linspace(0, 1, len(knots)) + (1 - _RANK_SHARE) * knots / knots[-1]
    return on_curve(values, knots + low, levels)
