"""Linear interpolation, compiled, for resampling and registration alike.

An image covers its voxels whole: beyond the outermost centres the nearest value holds, and beyond
the outermost faces there is NaN. numba checks no bounds, so `_locate` makes every voxel's index.
Its cache notices a change only in this file, so clear it after changing `FIRST_FACE`.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from napari_medfuse.compiled import loop
from napari_medfuse.geometry.alignment import FIRST_FACE

_NO_MOVE = 1e-6  # voxels, over a whole plane
_RUN = 256  # points that go through each stage together

_formula = register_jitable(forceinline=True, fastmath={"contract"})
_kernel = loop("contract")


def at_points(
    values: np.ndarray, transforms: np.ndarray, points: np.ndarray, *, slopes: bool = False
) -> np.ndarray:
    """A float image of m ≤ 3 axes at (k ≤ 3, n) points, after each of p (m, k + 1) transforms.

    The result is (p, 1, n). With `slopes` it is (p, 4, n): each value is followed by its
    derivatives along z, y and x.
    """
    padded = np.zeros((len(transforms), 3, 4))
    padded[:, 3 - values.ndim :, 3 - len(points) :] = transforms
    result = np.empty((len(transforms), 4 if slopes else 1, points.shape[1]), values.dtype)
    flat, sizes = _flat(values)
    # A voxel and the next along x are fetched as one number of twice the size.
    flat = flat if sizes[2] > 1 else flat.repeat(2)
    pair = np.uint64 if flat.itemsize == 4 else np.complex128
    pairs = np.ndarray(flat.size - 1, pair, flat, strides=flat.strides)
    _fill_points(pairs, sizes, padded, np.ascontiguousarray(points, np.float64), result)
    return result


def on_plane(values: np.ndarray, transform: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """A float image on a plane. `transform` is (m, 3), from (row, column, 1) to its index."""
    if values.ndim > 3:
        return _across_frames(values, transform, shape)
    lines = [[0.0, 0.0, 0.0]] * (3 - values.ndim) + transform.tolist()
    down, across = (
        [axis for axis, line in enumerate(lines) if not abs(line[side]) * size <= _NO_MOVE]
        for side, size in enumerate(shape)
    )
    if len(down) == len(across) == 1 and down != across:
        (y,), (x,), result = down, across, np.empty(shape, values.dtype)
        flat, sizes = _flat(values)
        strides = sizes[1] * sizes[2], sizes[2], 1
        axes = [
            (sizes[axis], strides[axis], float(lines[axis][2]), float(step))
            for axis, step in ((3 - y - x, 0), (y, lines[y][0]), (x, lines[x][1]))
        ]
        _fill_along_axes(flat, *axes, result)
        return result
    # Each row is the same points, under a transform of its own.
    rows = np.empty((shape[0], values.ndim, 2))
    rows[..., 0] = transform[:, 1]
    rows[..., 1] = np.arange(shape[0])[:, None] * transform[:, 0] + transform[:, 2]
    return at_points(values, rows, np.arange(shape[1], dtype=float)[None])[:, 0]


def on_curve(values: np.ndarray, knots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """`numpy.interp` in float32, for many values and a few rising knots, without its search."""
    result = np.empty(values.shape, np.float32)
    _fill_on_curve(values.ravel(), knots, levels, result.ravel())
    return result


def _across_frames(values: np.ndarray, transform: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`on_plane`, as the weighted sum of the frames along the first axis."""
    down, across, origin = transform[0]
    if not down and not across and origin in range(len(values)):
        return on_plane(values[int(origin)], transform[1:], shape)
    places = origin + down * np.arange(shape[0])[:, None]
    if across:
        places = places + across * np.arange(shape[1])
    covered = (places >= FIRST_FACE) & (places < len(values) + FIRST_FACE)
    result = np.empty(shape, values.dtype)
    result[:] = np.where(covered, 0, np.nan)
    places = places.clip(0, len(values) - 1)
    for index, frame in enumerate(values):
        weights = np.maximum(1 - abs(places - index), 0).astype(values.dtype)
        if len(rows := np.flatnonzero(weights.any(1))):
            top, bottom = rows[0], rows[-1] + 1
            lowered = transform[1:] @ [[1, 0, top], [0, 1, 0], [0, 0, 1]]
            part = on_plane(frame, lowered, (bottom - top, shape[1]))
            result[top:bottom] += weights[top:bottom] * part
    return result


def _flat(values: np.ndarray) -> tuple[np.ndarray, tuple[int, ...]]:
    """The voxels in a line, and the sizes of three axes."""
    assert values.size
    return values.ravel(), (1, 1, *values.shape)[-3:]


@_formula
def _locate(place: float, size: int) -> Any:
    """The voxel before a place, which is never the last of several, and the share of the next.

    Outside the axis, as for a place of NaN, they are 0 and NaN.
    """
    covered = (place >= FIRST_FACE) & (place < size + FIRST_FACE)
    place = place if covered & (place > 0) else 0.0
    before = min(int(place), max(size - 2, 0))
    share = place - before
    return before, (share if share < 1 else 1.0) if covered else np.nan


@_formula
def _next(size: int, stride: int) -> Any:
    """How far along the line the next voxel is. Unsigned, it spares a check for a negative."""
    return np.uint64(stride if size > 1 else 0)


@_formula
def _mix(first: Any, second: Any, share: Any) -> Any:
    """This form can't overflow, and gives each end exactly."""
    return (first - share * first) + share * second


@_formula
def _ends(corners: np.ndarray, at: int, end: int) -> Any:
    """One end of each of a cell's four edges along x."""
    index = np.uint64(2 * at + end)
    return corners[0, index], corners[1, index], corners[2, index], corners[3, index]


@_formula
def _along_x(left: Any, right: Any, share: Any) -> Any:
    (a, b, c, d), (e, f, g, h) = left, right
    return _mix(a, e, share), _mix(b, f, share), _mix(c, g, share), _mix(d, h, share)


@_formula
def _along_y_and_z(edges: Any, y: Any, z: Any) -> Any:
    return _mix(_mix(edges[0], edges[1], y), _mix(edges[2], edges[3], y), z)


@_kernel
def _fill_points(
    pairs: np.ndarray,
    sizes: tuple[int, int, int],
    transforms: np.ndarray,
    points: np.ndarray,
    result: np.ndarray,
) -> None:
    """Locating, fetching and mixing are separate loops, so that the first and last vectorise."""
    depth, height, width = sizes
    pitch = max(width, 2)
    deeper, lower = _next(depth, height * pitch), _next(height, pitch)
    cells = np.empty(_RUN, np.uint64)
    shares, edges = np.empty((3, _RUN), result.dtype), np.empty((4, _RUN), pairs.dtype)
    zs, ys, xs, corners = shares[0], shares[1], shares[2], edges.view(result.dtype)
    axes, total = points.shape
    for start in range(0, total, _RUN):
        count = min(_RUN, total - start)
        # An axis that the points lack has factors of 0, so any other stands in for it.
        us, vs, ws = points[0, start:], points[max(axes - 2, 0), start:], points[axes - 1, start:]
        for pose in range(len(transforms)):
            t = transforms[pose]
            zu, zv, zw, z0 = t[0, 0], t[0, 1], t[0, 2], t[0, 3]
            yu, yv, yw, y0 = t[1, 0], t[1, 1], t[1, 2], t[1, 3]
            xu, xv, xw, x0 = t[2, 0], t[2, 1], t[2, 2], t[2, 3]
            for at in range(count):
                u, v, w = us[at], vs[at], ws[at]
                z, zs[at] = _locate(z0 + zu * u + zv * v + zw * w, depth)
                y, ys[at] = _locate(y0 + yu * u + yv * v + yw * w, height)
                x, xs[at] = _locate(x0 + xu * u + xv * v + xw * w, width)
                cells[at] = (z * height + y) * pitch + x
            for at in range(count):
                near, far = cells[at], cells[at] + deeper
                edges[0, at], edges[1, at] = pairs[near], pairs[near + lower]
                edges[2, at], edges[3, at] = pairs[far], pairs[far + lower]
            out = result[pose, 0, start:]
            for at in range(count):
                mixed = _along_x(_ends(corners, at, 0), _ends(corners, at, 1), xs[at])
                out[at] = _along_y_and_z(mixed, ys[at], zs[at])
            if result.shape[1] == 1:
                continue
            by_z, by_y = result[pose, 1, start:], result[pose, 2, start:]
            by_x = result[pose, 3, start:]
            for at in range(count):
                left, right = _ends(corners, at, 0), _ends(corners, at, 1)
                (a, b, c, d), down, deep = _along_x(left, right, xs[at]), ys[at], zs[at]
                by_z[at], by_y[at] = _mix(c - a, d - b, down), _mix(b - a, d - c, deep)
                by_x[at] = _along_y_and_z(right, down, deep) - _along_y_and_z(left, down, deep)


@_kernel
def _fill_along_axes(flat: np.ndarray, still: Any, down: Any, across: Any, out: np.ndarray) -> None:
    """Each axis is its size, its stride, the plane's first place on it, and a pixel's step.

    A row of the image is interpolated once, for all the rows of the plane that it lies next to.
    """
    rows, columns = out.shape
    deeper, right = _next(still[0], still[1]), _next(across[0], across[1])
    cells, shares = np.empty(columns, np.uint64), np.empty(columns, flat.dtype)
    z, exact = _locate(still[2], still[0])
    z_share = flat.dtype.type(exact)
    for at in range(columns):
        x, shares[at] = _locate(across[2] + across[3] * at, across[0])
        cells[at] = z * still[1] + x * across[1]
    lines, held = np.empty((2, columns), flat.dtype), np.empty(2, np.int64)
    held[0] = held[1] = -1
    for row in range(rows):
        y, exact = _locate(down[2] + down[3] * row, down[0])
        y_share, after = flat.dtype.type(exact), min(y + 1, down[0] - 1)
        for index in range(y, after + 1):
            if held[index % 2] != index:
                held[index % 2], line, source = index, lines[index % 2], flat[index * down[1] :]
                for at in range(columns):
                    cell, share = cells[at], shares[at]
                    near = _mix(source[cell], source[cell + right], share)
                    far = _mix(source[cell + deeper], source[cell + deeper + right], share)
                    line[at] = _mix(near, far, z_share)
        upper, lower, line = lines[y % 2], lines[after % 2], out[row]
        for at in range(columns):
            line[at] = _mix(upper[at], lower[at], y_share)


@_kernel
def _fill_on_curve(
    values: np.ndarray, knots: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> None:
    """Each segment adds the part of its rise that the value has reached."""
    sums = np.empty(_RUN)
    for start in range(0, len(values), _RUN):
        count, run, line = min(_RUN, len(values) - start), values[start:], out[start:]
        sums[:] = levels[0]
        for knot in range(len(knots) - 1):
            first, rise = knots[knot], levels[knot + 1] - levels[knot]
            rate = 1 / max(knots[knot + 1] - first, 1e-300)
            for at in range(count):
                sums[at] += rise * min(max((run[at] - first) * rate, 0.0), 1.0)
        for at in range(count):
            line[at] = sums[at]
