"""Threads that each take whole slices or tiles, which beats sharing out each of torch's calls."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Barrier, Event
from typing import Any, TypeVar

import torch

from napari_medfuse.progress import checkpoint, watched

Task = TypeVar("Task")
Report = Callable[[Sequence[Any]], Iterable[Any]]
"""`progress.steps`, if the tiles are to count as progress, or else `iter`."""

SECONDS_BETWEEN_REPORTS = 0.05
_MOST_TILES_AT_ONCE = 4  # which bounds the memory on many cores
_is_worker = ContextVar("is_worker", default=False)


class _Abandoned(BaseException):
    """Stops a thread whose job was cancelled, or failed in another thread."""


@contextmanager
def workers(count: int, work: Callable[[Task], None]) -> Iterator[Callable[[Task], Future[None]]]:
    """Gives a function that starts `work` on a task. Leaving the block stops what remains."""
    cores, all_started, left = torch.get_num_threads(), Barrier(count), Event()

    def take_cores(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would undo the setting
        torch.set_num_threads(cores // count)
        _is_worker.set(True)
        all_started.wait()

    def stop_if_left(*_: object) -> None:
        if left.is_set():
            raise _Abandoned

    def run(task: Task) -> None:
        with watched(stop_if_left), torch.inference_mode():
            checkpoint()
            work(task)

    with ThreadPoolExecutor(count, "medfuse") as pool:
        try:
            list(pool.map(take_cores, range(count)))
            torch.set_num_threads(cores)  # the last call is also the default for new threads
            yield lambda task: pool.submit(run, task)
        finally:
            left.set()
            all_started.abort()


def for_each_tile(
    work: Callable[[Task], None],
    tiles: Sequence[Task],
    like: torch.Tensor,
    report: Report = iter,
) -> None:
    """Call `work` with each tile, side by side if they are on a CPU with cores to spare."""
    count = min(torch.get_num_threads(), len(tiles), _MOST_TILES_AT_ONCE)
    if count < 2 or _is_worker.get() or not (like.is_cpu and torch.is_inference_mode_enabled()):
        for tile in report(tiles):
            checkpoint()
            work(tile)
        return
    with workers(count, work) as start:
        for future in report([start(tile) for tile in tiles]):
            checkpoint()
            while not wait([future], SECONDS_BETWEEN_REPORTS).done:
                checkpoint()
            future.result()
