"""The lesion probe: add small lesions to one source, and see how much of each is fused."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from napari_medfuse.display import BT601, Picture
from napari_medfuse.errors import MedfuseError
from napari_medfuse.geometry.alignment import Align
from napari_medfuse.methods import DEFAULT_METHOD, colour, find_method
from napari_medfuse.methods.method import Method
from napari_medfuse.pipeline.lesions import (
    BRIGHTEST,
    DARKEST,
    SOURCES,
    Lesion,
    Spot,
    centres,
    scatter,
    summarise_lesions,
    with_lesions,
)
from napari_medfuse.pipeline.pair import Pair, Plane
from napari_medfuse.pipeline.slices import SliceFuser, Sources, sample_slices
from napari_medfuse.progress import part, steps
from napari_medfuse.volume import Volume, as_volume

__all__ = ["Lesion", "probe", "probe_pair", "summarise_lesions", "try_lesions"]

_LESIONS_A_SOURCE = 8
_FAINTEST = 0.02  # a lesion that a flat colormap hides in its own image isn't lost by fusing


def probe(
    base: Volume | ArrayLike,
    overlay: Volume | ArrayLike,
    method: str = DEFAULT_METHOD,
    *,
    device: str = "auto",
    plane: Plane | None = None,
    align: Align = "auto",
    seed: int = 0,
    **options: Any,
) -> dict[str, float]:
    """Measure how much of a small lesion survives fusion. It takes what `fuse` takes.

    Gives `missed`, the share of lesions that kept under a quarter of their contrast in luminance;
    their mean `retention`; the count of `lesions`; and `missed_base` and `missed_overlay`. Lesions
    go where both images are mid-grey. If there is no such place, the count is 0 and the rest NaN.
    `seed` places them, and also seeds a method that takes a seed.
    """
    chosen = find_method(method)
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise MedfuseError(f"The seed is {seed!r}. Give a whole number, 0 or more.")
    seeded = {"seed": seed} if hasattr(chosen.options, "seed") else {}
    settings = chosen.make_options(options | seeded)
    pair = Pair(as_volume(base, "base"), as_volume(overlay, "overlay"), plane, align)
    return summarise_lesions(probe_pair(pair, chosen, settings, device, seed))


def probe_pair(
    pair: Pair, method: Method, options: Any, device: str, seed: int = 0
) -> list[Lesion]:
    """Up to 8 lesions in each source, on up to 8 slices. Every method meets the same ones."""
    fuser = SliceFuser(pair, method, options, device)
    with fuser.working():
        with part(0, 0.1, "Probing"):
            numbers = sample_slices(pair, lambda number: len(_places(fuser.load([number]))) > 0)
        searched = 0.5 if method.search else 0.1
        with part(0.1, searched):
            fuser.search()
        with part(searched, 1, "Probing"):
            return [each for number in steps(numbers) for each in _probe_slice(fuser, number, seed)]


def _places(sources: Sources) -> np.ndarray:
    base, overlay = (colour.luminance(each, BT601)[0, 0] for each in sources[:2])
    mid_grey = (base.minimum(overlay) >= DARKEST) & (base.maximum(overlay) <= BRIGHTEST)
    return centres(mid_grey.cpu().numpy())


def _probe_slice(fuser: SliceFuser, number: int, seed: int) -> Iterator[Lesion]:
    sources = fuser.load([number])
    if not len(places := _places(sources)):
        return
    # The places seed it too, or each pair of a data set would draw the same sizes and signs.
    random = np.random.default_rng([seed, number, len(places)])
    clean = [
        colour.luminance(each, fuser.method.luminance)[0, 0, ..., None].cpu().numpy()
        for each in sources[:2]
    ]

    opacity = (
        None if sources.opacity is None else sources.opacity[0, 0, ..., None].float().cpu().numpy()
    )
    rounds = [(side, scatter(places, _LESIONS_A_SOURCE, random)) for side in (0, 1)]
    yield from try_lesions(fuser, number, clean, lambda _, levels: Picture(levels, opacity), rounds)


def try_lesions(
    fuser: SliceFuser,
    number: int,
    levels: Sequence[np.ndarray],
    show: Callable[[int, np.ndarray], Picture],
    rounds: Sequence[tuple[int, list[Spot]]],
) -> Iterator[Lesion]:
    """Fuse a slice as it is, and then with each round's lesions in one side: 0 base, 1 overlay.

    The lesions are added to that side's `levels`, which `show` turns into its picture.
    """

    def fused(base: Picture, overlay: Picture) -> np.ndarray:
        image = np.empty(np.broadcast_shapes(base.colours.shape, overlay.colours.shape), np.float32)
        fuser.write(fuser.upload([base], [overlay]), [image])
        return image

    clean, share = [show(side, levels[side]) for side in (0, 1)], 1 / (1 + len(rounds))
    with part(0, share):
        without = fused(*clean)
    with part(share, 1):
        for side, spots in steps(rounds):
            changed = list(clean)
            changed[side] = show(side, with_lesions(levels[side], spots))
            added, arrived = changed[side].colours - clean[side].colours, fused(*changed) - without
            for spot in spots:
                if abs(added[spot.row, spot.column]).max() >= _FAINTEST:
                    position = fuser.pair.position(number, spot.row, spot.column)
                    retention = spot.retention(added, arrived)
                    yield Lesion(SOURCES[side], position, spot.radius, spot.contrast, retention)
