"""Mapping a function over many items: here, on every core, or on a Dask cluster."""

import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Protocol, TypeVar

from napari_medfuse.errors import MedfuseError
from napari_medfuse.progress import part

Item = TypeVar("Item")
Result = TypeVar("Result")

_FEW_ITEMS = 3
_WORTH_PROCESSES_S = 5.0  # a worker takes about 2 s to load torch and numba
_POLL_S = 0.05
WORKER_BYTES = 700 << 20


@dataclass(frozen=True)
class Failure:
    """Stands for the result of an item that raised an error, or that ended its worker."""

    message: str


CRASHED = Failure(
    "The process that worked on it ended abruptly, more than once. A file may be damaged, or "
    "memory short: try it alone, or with fewer jobs."
)


class Pool(Protocol):
    def room(self) -> int:
        """How many items may be in flight."""

    def submit(self, call: Callable[[], Any]) -> Any:
        """Start the call, and give a future with `add_done_callback`."""

    def outcome(self, future: Any) -> Any: ...

    def close(self) -> None:
        """Stop at once, dropping what is in flight."""


def map_items(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    worker_bytes: int = WORKER_BYTES,
    most_jobs: int | None = None,
) -> Generator[tuple[Item, Result | Failure], None, None]:
    """Yield each item with its result, or its `Failure`, in the order that they finish.

    `function` and the items must pickle. `jobs` processes do the work, and 1 means this one. By
    default there is one a core, up to `most_jobs` and as far as memory has `worker_bytes` for each,
    unless the job is too short to repay starting them. `scheduler` is the address of a Dask cluster
    to use instead. It reports progress; cancelling, or closing the iterator, stops the workers.
    """
    from napari_medfuse.batch.processes import Processes, usable_workers

    if jobs is not None and jobs < 1:
        raise MedfuseError(f"{jobs} is no number of jobs. Give 1 or more, or leave it out.")
    if not items:
        return
    done = 0
    pool: Pool
    if scheduler:
        from napari_medfuse.batch.cluster import Cluster

        pool = Cluster(scheduler)
    else:
        workers = jobs or min(usable_workers(worker_bytes), most_jobs or len(items))
        seconds: deque[float] = deque(maxlen=5)
        while done < len(items) and (
            workers == 1 or (jobs is None and _is_short(len(items) - done, seconds))
        ):
            began = time.perf_counter()
            with part(done / len(items), (done + 1) / len(items)):
                result = _attempt(function, items[done])
            seconds.append(time.perf_counter() - began)
            yield items[done], result
            done += 1
        if done == len(items):
            return
        pool = Processes(min(workers, len(items) - done))
    with closing(pool):
        yield from _in_pool(pool, function, items, done)


def _is_short(left: int, seconds: Sequence[float]) -> bool:
    """Whether this process would finish before new ones had paid for their start."""
    if left <= _FEW_ITEMS:
        return True
    if "torch" not in sys.modules:  # it would start no sooner than they
        return False
    # The first item pays for imports and compiling, so it says little of the rest.
    return len(seconds) < 2 or left * min(seconds) < _WORTH_PROCESSES_S


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | Failure:
    try:
        return function(item)
    except MedfuseError as error:
        return Failure(str(error))
    except Exception as error:
        logging.getLogger(__name__).debug("An item failed", exc_info=True)
        return Failure(f"It failed unexpectedly. {type(error).__name__}: {error}")


def _in_pool(
    pool: Pool, function: Callable[[Item], Result], items: Sequence[Item], done: int
) -> Iterator[tuple[Item, Result | Failure]]:
    flying: dict[Any, Item] = {}
    landed: SimpleQueue[Any] = SimpleQueue()
    while done < len(items):
        while len(flying) < min(pool.room(), len(items) - done):
            item = items[done + len(flying)]
            future = pool.submit(partial(_attempt, function, item))
            flying[future] = item
            future.add_done_callback(landed.put)
        try:
            with part(done / len(items), done / len(items)):
                future = landed.get(timeout=_POLL_S)
        except Empty:
            continue
        done += 1
        yield flying.pop(future), pool.outcome(future)
