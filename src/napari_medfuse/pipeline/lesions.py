"""Small test lesions: where they go, what they look like, and how much of one survives."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Source = Literal["base", "overlay"]
SOURCES: tuple[Source, Source] = "base", "overlay"

MISSED_BELOW = 0.25
CONTRAST = 0.2
DARKEST, BRIGHTEST = 0.1, 0.8
REACH = 12
"""A lesion is drawn and measured within this many pixels of its centre."""
_RADII, _SOFTNESS, _APART = (2, 6), 0.7, 28
_CANDIDATES = 1 << 14


@dataclass(frozen=True)
class Lesion:
    source: Source
    """The image that it was added to."""
    position: tuple[int, ...]
    """Its centre, as an index on the result's grid."""
    radius: float
    """In pixels of that grid."""
    contrast: float
    """As a share of the window; negative for a dark lesion."""
    retention: float
    """The share of its contrast that reached the fused image."""

    @property
    def missed(self) -> bool:
        return not self.retention >= MISSED_BELOW  # NaN is no survivor


class Spot(NamedTuple):
    """A lesion to be added to a slice."""

    row: int
    column: int
    radius: float
    contrast: float

    @property
    def window(self) -> tuple[slice, slice]:
        return (
            slice(self.row - REACH, self.row + REACH + 1),
            slice(self.column - REACH, self.column + REACH + 1),
        )

    def retention(self, added: np.ndarray, arrived: np.ndarray) -> float:
        """From the changes that the lesions made to a source, and to the fused slice."""
        added, arrived = np.broadcast_arrays(added[self.window], arrived[self.window])
        return float((arrived * added).sum(dtype=float) / np.square(added).sum(dtype=float))


def centres(allowed: np.ndarray) -> np.ndarray:
    """The (row, column) of each allowed pixel that has a whole window around it."""
    return np.argwhere(allowed[REACH:-REACH, REACH:-REACH]) + REACH


def scatter(places: np.ndarray, most: int, random: np.random.Generator) -> list[Spot]:
    """Up to `most` lesions at these centres, well apart, of random size and sign."""
    places = places[random.choice(len(places), min(len(places), _CANDIDATES), replace=False)]
    spots: list[Spot] = []
    while len(places) and len(spots) < most:
        row, column = places[0].tolist()
        contrast = CONTRAST if random.random() < 0.5 else -CONTRAST
        spots.append(Spot(row, column, random.uniform(*_RADII), contrast))
        distances = np.square(places[:, 0] - row) + np.square(places[:, 1] - column)
        places = places.compress(distances >= _APART**2, 0)
    return spots


def with_lesions(levels: np.ndarray, spots: Iterable[Spot]) -> np.ndarray:
    """A copy of (H, W, channels) levels with the lesions added, still within 0…1."""
    distance = np.hypot(*np.ogrid[-REACH : REACH + 1, -REACH : REACH + 1])[..., None]
    levels = levels.copy()
    for spot in spots:
        disc = spot.contrast / (1 + np.exp((distance - spot.radius) / _SOFTNESS))
        levels[spot.window] = (levels[spot.window] + disc).clip(0, 1)
    return levels


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values) if values else math.nan


def summarise_lesions(lesions: Sequence[Lesion]) -> dict[str, float]:
    """The share missed, the mean retention, the count, and the share missed in each source.

    A share or a mean of no lesions is NaN.
    """
    return {
        "missed": _mean([lesion.missed for lesion in lesions]),
        "retention": _mean([lesion.retention for lesion in lesions]),
        "lesions": len(lesions),
        **{
            f"missed_{source}": _mean([each.missed for each in lesions if each.source == source])
            for source in SOURCES
        },
    }
