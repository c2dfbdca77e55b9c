"""The steps between a pair's slices and their fused colours, for every job that runs a method."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_medfuse.devices import is_out_of_memory, resolve_device
from napari_medfuse.display import Picture
from napari_medfuse.methods import colour
from napari_medfuse.methods.method import Method, Search
from napari_medfuse.pipeline.chunks import out_of_memory, pictures_for, upload
from napari_medfuse.pipeline.gaps import GapFiller
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.pipeline.scoring import is_blank, mean_metric
from napari_medfuse.pipeline.turning import Turn, slices_in_world_order
from napari_medfuse.progress import part, row_blocks, steps

_SAMPLE_SLICES, _SAMPLE_PIXELS = 8, 1 << 22
_CPU = torch.device("cpu")


class Sources(NamedTuple):
    """(N, channels, H, W) batches."""

    base: Tensor
    overlay: Tensor
    opacity: Tensor | None
    """The overlay's, if it is not opaque throughout: bool, unless it is anywhere translucent."""
    gaps: Tensor | None
    """Where that is 0. It stays on the CPU, so that nothing waits to read it back from a GPU."""

    @property
    def lack_overlay(self) -> bool:
        """Whether they lie wholly beyond the overlay's field of view."""
        return self.gaps is not None and bool(self.gaps.numpy().all())


def sample_slices(pair: Pair, is_useful: Callable[[int], bool]) -> list[int]:
    """A bounded number of slices, spread through the useful ones if there are any."""
    count = min(_SAMPLE_SLICES, max(1, _SAMPLE_PIXELS // math.prod(pair.slice_shape)))
    numbers = slices_in_world_order(pair)
    if pair.slices <= count:
        return numbers
    surveyed = _spread(numbers, 8 * count)
    return _spread([number for number in steps(surveyed) if is_useful(number)] or surveyed, count)


def _spread(numbers: Sequence[int], count: int) -> list[int]:
    places = {int((share + 0.5) / count * len(numbers)) for share in range(count)}
    return [numbers[place] for place in sorted(places)]


class SliceFuser:
    def __init__(self, pair: Pair, method: Method, options: Any, device: str) -> None:
        self.pair, self.method, self.options = pair, method, options
        self.device = resolve_device(device)
        self.fill_gaps, self.turn = GapFiller(), Turn(pair)

    @contextmanager
    def working(self) -> Iterator[None]:
        """No gradients, full precision whatever the caller set, and memory errors explained."""
        try:
            with torch.inference_mode(), torch.autocast("cpu", enabled=False):
                yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise out_of_memory(self.pair, self.device) from None

    def search(self) -> Search | None:
        """Run the method's search, if it has one, and take on the options that it finds."""
        if self.method.search is None:
            return None
        with part(0, 0.1, "Searching"):
            numbers = sample_slices(self.pair, self._holds_both)
        base, overlay = self.luminances(self.load(numbers))
        with part(0.1, 1):
            found = self.method.search(base, overlay, self.options, mean_metric)
        self.options = replace(self.options, **found.parameters)
        return found

    def load(self, numbers: Sequence[int]) -> Sources:
        sides = self.pair.base_picture, self.pair.overlay_picture
        return self.upload(*(pictures_for(self.device, draw, numbers) for draw in sides))

    def upload(self, bases: Iterable[Picture], overlays: Sequence[Picture]) -> Sources:
        base, overlay = (upload((p.colours for p in x), self.device) for x in (bases, overlays))
        if all(picture.opacity is None for picture in overlays):
            return Sources(base, overlay, None, None)
        opaque = np.ones((*self.pair.slice_shape, 1), np.float32)
        opacity = upload((opaque if p.opacity is None else p.opacity for p in overlays), _CPU)
        gaps = opacity == 0
        if np.array_equal(opacity, covered := ~gaps):
            opacity = covered  # a quarter of the memory
        return Sources(base, overlay, opacity.to(self.device), gaps)

    def luminances(self, sources: Sources) -> tuple[Tensor, Tensor]:
        """What the method is given. `turn.back` lays its answer on the sources."""
        base, overlay = (
            self.turn.upright(colour.luminance(each, self.method.luminance)) for each in sources[:2]
        )
        if sources.gaps is None:
            return base, overlay
        return base, self.fill_gaps(base, overlay, self.turn.upright(sources.gaps))

    def write(self, sources: Sources, images: Sequence[np.ndarray]) -> None:
        """Fuse into (H, W, channels) arrays, which are `uint8` or float32."""
        base, overlay, opacity, _ = sources
        if sources.lack_overlay:
            fused = base[:, :1]
        else:
            fused = self.turn.back(self.method.fuse(*self.luminances(sources), self.options))
        mix = self.method.colour_mix(self.options) if self.method.colour_mix else (0.5, 0.0)
        eight_bit = images[0].dtype == np.uint8
        for rows in row_blocks(*self.pair.slice_shape):
            at = np.s_[:, :, rows]
            shown = None if opacity is None else opacity[at].float()
            if images[0].shape[-1] == 3:
                from napari_medfuse.pipeline.painting import Source, paint  # it loads numba

                weights = self.method.luminance
                both = [Source(x[at], colour.luminance(x[at], weights)) for x in (base, overlay)]
                block = paint(fused[at], both[0], both[1], shown, mix, eight_bit)
            else:
                block = fused[at].clamp(0, 1)
                block = (block if shown is None else base[at].lerp(block, shown)).movedim(1, 3)
                block = colour.as_levels(block) if eight_bit else block
            for image, values in zip(images, block.cpu().numpy(), strict=True):
                image[rows] = values

    def _holds_both(self, number: int) -> bool:
        pictures = self.pair.base_picture, self.pair.overlay_picture
        return not any(is_blank(picture(number)) for picture in pictures)
