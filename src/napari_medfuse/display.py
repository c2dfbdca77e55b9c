"""From an image's values to the colours that are fused: window, gamma and colour table."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from napari_medfuse.errors import MedfuseError
from napari_medfuse.lazy import chunk_shape

TABLE_SIZE = 256
BT601 = 0.299, 0.587, 0.114
"""The shares of red, green and blue in luminance."""
_FINE_STEPS = 128 * (TABLE_SIZE - 1)
_BLOCK_VALUES = 1 << 24
_OVERSHOOT = 0.01  # what resampling leaves beyond 0…1 must not rescale an image


class Picture(NamedTuple):
    colours: np.ndarray
    """float32 (H, W, 1) for grey or (H, W, 3), in 0…1, as seen against black."""
    opacity: np.ndarray | None
    """(H, W, 1) in 0…1, or None if the whole picture is opaque."""


@dataclass(frozen=True)
class Display:
    """How an image is shown, which is how it is fused."""

    window: tuple[float, float] | None = None
    """The values shown as the two ends of the scale. None takes `default_window`."""
    gamma: float = 1.0
    colour_table: str | None = None
    """256 RGBA entries in hexadecimal, as `colour_table` makes them. None is grey."""

    def __post_init__(self) -> None:
        if self.window is not None:
            try:
                window = tuple(float(end) for end in self.window)
            except (TypeError, ValueError):
                window = ()
            if len(window) != 2 or not -math.inf < window[0] < window[1] < math.inf:
                raise MedfuseError(
                    f"The window {self.window} is not a range. "
                    "Give two finite values, the lower first."
                )
            object.__setattr__(self, "window", window)
        if not 0 < self.gamma < math.inf:
            raise MedfuseError(f"Gamma is {self.gamma}. Give a number above 0; 1 changes nothing.")
        if (
            self.colour_table is not None
            and len(bytes.fromhex(self.colour_table)) != 4 * TABLE_SIZE
        ):
            raise MedfuseError(f"The colour table is damaged: it needs {TABLE_SIZE} RGBA entries.")

    @cached_property
    def table(self) -> np.ndarray:
        """The colour table as RGBA rows in 0…1; no rows for plain grey."""
        entries = np.frombuffer(bytes.fromhex(self.colour_table or ""), np.uint8)
        return entries.reshape(-1, 4) / np.float32(255)

    @property
    def has_colour(self) -> bool:
        return bool((self.table[:, :3] != self.table[:, :1]).any())

    def render(self, values: np.ndarray) -> Picture:
        """Show (H, W) values, or (H, W, 3 or 4) colours, as napari does. NaN is transparent."""
        assert self.window is not None
        (low, high), alpha = self.window, None
        if values.ndim == 3 and values.shape[-1] == 4:
            values, alpha = values[..., :3], values[..., 3:]
            whole = {"uint8": 255, "uint16": 65535}.get(alpha.dtype.name)
            alpha = np.nan_to_num(alpha / np.float64(whole or _full_scale(*finite_range(alpha))))
            alpha = alpha.clip(0, 1)
        # Wide types may sit on an offset that float32 would round the signal away from.
        is_plain = values.itemsize <= 2 and high - low > 1e-30 and max(-low, high) < 1e30
        with np.errstate(over="ignore"):
            levels = np.subtract(values, low, dtype=np.float32 if is_plain else np.float64)
            levels /= high - low
            levels = levels.astype(np.float32, copy=False)
        levels = levels.clip(0, 1, out=levels).reshape(*values.shape[:2], -1)

        opacity: Any = alpha
        if values.dtype.kind == "f" and (missing := np.isnan(levels)).any():
            levels[missing] = 0
            opacity = ~missing.any(-1, keepdims=True) * (1 if alpha is None else alpha)
        if self.gamma != 1:
            levels **= np.float32(self.gamma)
        if values.ndim == 2 and self.colour_table is not None:
            table = _fine_table(self.colour_table)
            entries = np.rint(levels[..., 0] * np.float32(_FINE_STEPS)).astype(np.intp)
            levels = _look_up(table[: 3 if self.has_colour else 1], entries)
            if (self.table[:, 3] < 1).any():
                opacity = _look_up(table[3:], entries) * (1 if opacity is None else opacity)
        if opacity is None:
            return Picture(levels, None)
        opacity = opacity.astype(np.float32)
        return Picture(levels * opacity, opacity)


@lru_cache(16)
def _fine_table(colour_table: str) -> np.ndarray:
    """RGBA rows, interpolated so finely that the nearest entry will do."""
    columns = Display(colour_table=colour_table).table.T
    places = np.arange(_FINE_STEPS + 1) / (_FINE_STEPS / (TABLE_SIZE - 1))
    return np.array([np.interp(places, range(TABLE_SIZE), each) for each in columns], np.float32)


def _look_up(rows: np.ndarray, entries: np.ndarray) -> np.ndarray:
    """(H, W, channels), but planar in memory, as tensors are."""
    return rows.take(entries, axis=1, mode="clip").transpose(1, 2, 0)


def colour_table(colormap: str | ArrayLike) -> str | None:
    """Encode a colormap's name, or its RGB or RGBA entries (`uint8`, or floats in 0…1)."""
    if isinstance(colormap, str):
        import cmap

        try:
            colormap = cmap.Colormap(colormap.strip()).lut(TABLE_SIZE)
        except ValueError:
            raise MedfuseError(
                f"'{colormap}' is not a colormap. Try 'inferno', 'viridis', 'turbo' or 'gray'."
            ) from None
    entries = np.asarray(colormap)
    entries = entries / 255 if entries.dtype == np.uint8 else entries
    well_shaped = entries.ndim == 2 and len(entries) > 1 and entries.shape[1] in (3, 4)
    if not well_shaped or not ((entries > -1e-6) & (entries < 1 + 1e-6)).all():
        raise MedfuseError(
            "A colormap is a name, or two or more RGB or RGBA rows, as uint8 or as floats in 0…1."
        )
    levels = np.linspace(0, 1, TABLE_SIZE)
    table = np.full((TABLE_SIZE, 4), 255, np.uint8)
    for channel, column in enumerate(entries.T):
        table[:, channel] = np.rint(255 * np.interp(levels, np.linspace(0, 1, len(column)), column))
    plain_grey = (np.arange(TABLE_SIZE) == table[:, :3].T).all() and (table[:, 3] == 255).all()
    return None if plain_grey else table.tobytes().hex()


INVERTED = colour_table([(1, 1, 1), (0, 0, 0)])
"""For formats in which the lowest value is white."""


def finite_range(data: Any) -> tuple[float, float]:
    """The smallest and largest finite values, read in blocks; (0, 0) if there are none."""
    low, high = math.inf, -math.inf
    step = max(1, _BLOCK_VALUES // math.prod(data.shape[1:]))
    if not isinstance(data, np.ndarray) and len(data.shape) > 2:
        step = min(step, chunk_shape(data)[0])
    for start in range(0, data.shape[0], step):
        block = np.asarray(data[start : start + step])
        ends = np.array([block.min(), block.max()], np.float64)
        if not np.isfinite(ends).all():
            ends = block[np.isfinite(block)]
        if ends.size:
            low, high = min(low, float(ends.min())), max(high, float(ends.max()))
    return (low, high) if low <= high else (0.0, 0.0)


def _full_scale(low: float, high: float) -> float:
    """The value of a full channel, in colour data with this range."""
    return next((top for top in (1.0, 255.0, 65535.0) if high < 2 * top), high)


def default_window(data: Any, *, rgb: bool) -> tuple[float, float]:
    """The window of an image that has none. It spans its values, so it hides no lesion."""
    if data.dtype == np.uint8:
        return 0.0, 255.0
    low, high = finite_range(data)
    if low >= -_OVERSHOOT * high and high <= 1 + _OVERSHOOT:
        return 0.0, 1.0
    if rgb:  # stretching the channels would change the colours
        return 0.0, _full_scale(low, high)
    return (low, high) if low < high else (min(low, 0.0), max(high, 0.0))
