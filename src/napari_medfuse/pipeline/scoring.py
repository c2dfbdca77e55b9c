"""Scoring a fused image against its sources."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from napari_medfuse.devices import resolve_device
from napari_medfuse.display import BT601, Picture, finite_range
from napari_medfuse.errors import MedfuseError
from napari_medfuse.geometry.alignment import Align
from napari_medfuse.methods import colour
from napari_medfuse.metric_catalogue import METRICS
from napari_medfuse.metrics import measure
from napari_medfuse.pipeline.chunks import chunk_size, for_each_chunk, pictures_for, upload
from napari_medfuse.pipeline.pair import Pair, ready
from napari_medfuse.pipeline.recipe import Recipe
from napari_medfuse.progress import part, steps
from napari_medfuse.volume import Volume, as_volume, describe_shape

_BYTES_PER_PIXEL = 120
_EIGHT_BIT = 0.0, 255.0
_BLANK_RANGE = 4 / 255


def score(
    base: Volume | ArrayLike,
    overlay: Volume | ArrayLike,
    fused: Volume | ArrayLike,
    metrics: Iterable[str] | None = None,
    *,
    device: str = "auto",
    align: Align = "auto",
) -> dict[str, float]:
    """Score a fusion on 8-bit BT.601 luminance, by all twelve metrics or by those named.

    If `fused` carries a recipe made from these sources, they are shown and placed as it says. A
    stack gets the mean of `score_by_slice`. An undefined value is NaN.
    """
    return summarise(score_by_slice(base, overlay, fused, metrics, device=device, align=align))


def score_by_slice(
    base: Volume | ArrayLike,
    overlay: Volume | ArrayLike,
    fused: Volume | ArrayLike,
    metrics: Iterable[str] | None = None,
    *,
    device: str = "auto",
    align: Align = "auto",
) -> dict[str, np.ndarray]:
    """Each metric for each slice, shaped as the stack less the plane that it was fused in.

    A slice where either source is blank has nothing to fuse, and gets NaN, unless all are so.
    """
    names = metric_names(metrics)
    sources = as_volume(base, "base"), as_volume(overlay, "overlay")
    return score_pair(*_as_fused(*sources, as_volume(fused, "fused"), align), names, device)


def summarise(by_slice: dict[str, np.ndarray]) -> dict[str, float]:
    return {name: float(torch.tensor(values).nanmean()) for name, values in by_slice.items()}


def is_blank(picture: Picture) -> bool:
    return bool(np.ptp(picture.colours, axis=(0, 1)).max() < _BLANK_RANGE)


@torch.inference_mode()
def score_pair(pair: Pair, fused: Volume, names: list[str], device: str) -> dict[str, np.ndarray]:
    where, fused = _float64_device(resolve_device(device)), ready(fused)
    values, scored = np.full((len(names), pair.slices), np.nan), []

    def score_chunk(numbers: list[int], skip_blank: bool) -> None:
        sides = [pictures_for(where, x, numbers) for x in (pair.base_picture, pair.overlay_picture)]
        kept = [not (skip_blank and any(map(is_blank, both))) for both in zip(*sides, strict=True)]
        if numbers := list(compress(numbers, kept)):
            sides = [list(compress(side, kept)) for side in sides]
            sides.append(pictures_for(where, partial(pair.picture, fused), numbers))
            images = (upload((picture.colours for picture in side), where) for side in sides)
            triple = _grey_levels(colour.luminance(image, BT601) for image in images)
            sides.clear()
            values[:, numbers] = torch.stack(list(measure(triple, names).values())).cpu().numpy()
            scored.extend(numbers)

    size = chunk_size(pair, where, _BYTES_PER_PIXEL)
    with part(0, 1, "Scoring"):
        for skip_blank in (pair.slices > 1, False):
            if not scored:
                for_each_chunk(pair, where, size, partial(score_chunk, skip_blank=skip_blank))
    return {name: row.reshape(pair.stack_shape) for name, row in zip(names, values, strict=True)}


def mean_metric(base: Tensor, overlay: Tensor, fused: Tensor, name: str) -> float:
    """One metric of three luminance batches in 0…1, as `score` would give it."""
    return float(measure(_grey_levels([base, overlay, fused]), [name])[name].nanmean())


@torch.inference_mode()
def as_luminance(pair: Pair) -> Pair:
    """The pair as the metrics see it: 8-bit BT.601 luminance, both on the result's grid."""
    base, overlay = np.empty(pair.grid, np.uint8), np.empty(pair.grid, np.uint8)
    for number in steps(range(pair.slices)):
        at, picture = pair.index(number), pair.overlay_picture(number)
        base[at], overlay[at] = grey_picture(pair.base_picture(number)), grey_picture(picture)
        if picture.opacity is not None and not picture.opacity.all():
            overlay = overlay.astype(np.float16, copy=False)  # the least type with NaN, for gaps
            overlay[at][picture.opacity[..., 0] == 0] = np.nan
    greys = [
        Volume(data, source.name, rgb=False).shown(window=_EIGHT_BIT)
        for data, source in ((base, pair.base), (overlay, pair.overlay))
    ]
    return Pair(greys[0], greys[1], pair.plane)


def grey_picture(picture: Picture) -> np.ndarray:
    """The (H, W) `uint8` levels that a picture is scored by."""
    luminance = colour.luminance(upload([picture.colours], torch.device("cpu")), BT601)
    return _grey_levels([luminance])[0, 0].numpy()


def _float64_device(device: torch.device) -> torch.device:
    return torch.device("cpu") if device.type == "mps" else device


def _grey_levels(luminances: Iterable[Tensor]) -> Tensor:
    # Rounding makes a result score the same in memory as in its 8-bit file.
    levels = [colour.as_levels(image[:, 0]) for image in luminances]
    return torch.stack(levels, 1).to(_float64_device(levels[0].device))


def metric_names(metrics: Iterable[str] | None) -> list[str]:
    if metrics is None:
        return list(METRICS)
    asked = [metrics] if isinstance(metrics, str) else metrics
    names = list(dict.fromkeys(str(name).strip().lower() for name in asked))
    unknown = [name for name in names if name not in METRICS]
    if unknown or not names:
        cause = f"'{unknown[0]}' is not a metric" if unknown else "No metric is named"
        raise MedfuseError(f"{cause}. Choose from {', '.join(METRICS)}.")
    return names


def _as_fused(base: Volume, overlay: Volume, fused: Volume, align: Align) -> tuple[Pair, Volume]:
    """The sources as they went into the fusion, and the fusion with a definite window."""
    fused = on_its_scale(fused)
    recipe = Recipe.load(fused) if fused.recipe else None
    if recipe and recipe.made_from(base, overlay):
        pair = recipe.pair(base, overlay, align)
    elif recipe and recipe.made_from(overlay, base):
        pair = recipe.pair(overlay, base, align)
    else:
        if fused.display.window == _EIGHT_BIT and fused.data.dtype != np.uint8:
            base, overlay = (_as_eight_bit(source) for source in (base, overlay))
        pair = Pair(base, overlay, recipe.plane if recipe else None, align)
    if fused.grid != pair.grid:
        raise MedfuseError(
            f"'{fused.name}' is {describe_shape(fused.grid)}, but a fusion of '{base.name}' is "
            f"{describe_shape(pair.grid)}. Give the base, the overlay, then their fusion."
        )
    return pair, fused


def on_its_scale(fused: Volume) -> Volume:
    """A fusion with the window that it is scored in."""
    return fused.shown(window=fused.display.window or _nominal_window(fused))


def _nominal_window(fused: Volume) -> tuple[float, float] | None:
    """0…1 or 0…255 for a fusion on that scale. Transforms overshoot, which must not rescale it."""
    if fused.data.dtype in (np.uint8, np.uint16):
        return None
    low, high = finite_range(fused.data)
    return next(((0.0, top) for top in (1.0, 255.0) if -top < low and high < 2 * top), None)


def _as_eight_bit(source: Volume) -> Volume:
    """Grey levels that were only converted to floats, as other people's code leaves them."""
    low, high = finite_range(source.data)
    if source.display.window is None and low >= 0 and 1 < high <= 255:
        return replace(source, display=replace(source.display, window=_EIGHT_BIT))
    return source
