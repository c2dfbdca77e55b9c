"""Running over a stack in chunks that fit the device's memory."""

import gc
import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import cache

import numpy as np
import torch
from torch import Tensor

from napari_medfuse.devices import free_memory, is_out_of_memory, on_all_cores
from napari_medfuse.display import Picture
from napari_medfuse.errors import MedfuseError
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.progress import part
from napari_medfuse.threads import SECONDS_BETWEEN_REPORTS, workers
from napari_medfuse.volume import describe_shape

Work = Callable[[list[int]], None]

# Past these, a larger chunk is no faster, and on a CPU it falls out of the cache.
_CPU_PIXELS = 1 << 16
_GPU_PIXELS = 1 << 24
_SHARE_OF_FREE_MEMORY = 0.5
_MOST_SLICES = 256
_PIXELS_IN_HAND = 1 << 21  # in all threads together, which bounds the memory on many cores
_FEWEST_PIXELS_FOR_THREADS = 1 << 18


def upload(images: Iterable[np.ndarray], device: torch.device) -> Tensor:
    """(H, W, channels) arrays as one (N, channels, H, W) tensor."""
    planar = [image.transpose(2, 0, 1) for image in images]
    batch = planar[0][None] if len(planar) == 1 else np.stack(planar)  # a large slice isn't copied
    return torch.from_numpy(np.ascontiguousarray(batch)).to(device)


def pictures_for(
    device: torch.device, draw: Callable[[int], Picture], numbers: Sequence[int]
) -> list[Picture]:
    """Those of a chunk. A GPU waits for them, so all the cores draw."""
    if device.type == "cpu":
        return list(map(draw, numbers))
    with on_all_cores(len(numbers)) as run:
        return list(run(draw, numbers))


def chunk_size(pair: Pair, device: torch.device, bytes_per_pixel: int) -> int:
    if pair.slices == 1:
        return 1
    pixels = _CPU_PIXELS if device.type == "cpu" else _GPU_PIXELS
    pixels = min(pixels, int(_SHARE_OF_FREE_MEMORY * free_memory(device)) // bytes_per_pixel)
    return min(max(1, pixels // math.prod(pair.slice_shape)), _MOST_SLICES)


def for_each_chunk(
    pair: Pair,
    device: torch.device,
    size: int,
    work: Work,
    done: np.ndarray | None = None,
    wanted: Callable[[], int] = lambda: 0,
) -> None:
    """Call `work` with runs of slice numbers, halving the run whenever memory gives out.

    Each run starts at the first slice not `done`, counting on from the `wanted` one. On a CPU, a
    large stack is shared between threads, so `work` must bear being called from several at once.
    """
    done = np.zeros(pair.slices, bool) if done is None else done
    _keep_freed_memory()
    pixels = size * math.prod(pair.slice_shape)
    threads = min(torch.get_num_threads(), pair.slices // size, _PIXELS_IN_HAND // pixels)
    is_shared = device.type == "cpu" and math.prod(pair.grid) >= _FEWEST_PIXELS_FOR_THREADS
    if is_shared and threads > 1 and not _fits(_share_out, work, threads, size, done, wanted):
        gc.collect()  # a failed future and its traceback hold each other, and the tensors

    while numbers := _next_run(done, wanted(), size):
        with part(done.mean(), done.mean() + len(numbers) / pair.slices):
            done[numbers] = _fits(work, numbers)
        if not done[numbers[0]] and not (size := len(numbers) // 2):
            raise out_of_memory(pair, device)


def _next_run(taken: np.ndarray, wanted: int, size: int) -> list[int]:
    waiting = np.flatnonzero(~taken)
    first = np.searchsorted(waiting, wanted)
    return [*waiting[first : first + size].tolist(), *waiting[:first][:size].tolist()][:size]


def _share_out(
    work: Work, threads: int, size: int, done: np.ndarray, wanted: Callable[[], int]
) -> None:
    taken, running = done.copy(), dict[Future[None], list[int]]()
    with workers(threads, work) as start:
        while not done.all():
            with part(done.mean(), done.mean()):
                # One more than the threads, so that none waits for this one to wake.
                while len(running) <= threads and (numbers := _next_run(taken, wanted(), size)):
                    taken[numbers] = True
                    running[start(numbers)] = numbers
                for future in wait(running, SECONDS_BETWEEN_REPORTS, FIRST_COMPLETED).done:
                    future.result()
                    done[running.pop(future)] = True


def _fits(function: Callable[..., None], *arguments: object) -> bool:
    """Call it, and say whether the memory sufficed. The error is dropped, with its tensors."""
    try:
        function(*arguments)
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        return False
    return True


@cache
def _keep_freed_memory() -> None:
    """Once glibc has seen a large block freed, it reuses such blocks rather than map them anew."""
    np.empty(31 << 20, np.uint8)


def out_of_memory(pair: Pair, device: torch.device) -> MedfuseError:
    way_out = (
        "Crop it, or close other programs." if device.type == "cpu" else "Use the device 'cpu'."
    )
    return MedfuseError(
        f"The {device.type} ran out of memory on '{pair.base.name}', whose slices are "
        f"{describe_shape(pair.slice_shape)}. {way_out}"
    )
