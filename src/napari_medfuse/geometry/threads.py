"""Sharing compiled work among the cores that the caller may use, without loading torch."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numba
import numpy as np

Map = Callable[..., Iterable[np.ndarray]]

_MOST_THREADS = 4  # a step of registration has about that many batches


def allowed_threads() -> int:
    """As many as torch has if it is loaded, else what OMP_NUM_THREADS and the machine allow."""
    # Another thread may be halfway through importing torch.
    if from_torch := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return from_torch()
    cores, limit = numba.config.NUMBA_NUM_THREADS, os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


@contextmanager
def shared_out() -> Iterator[Map]:
    """A `map` for many calls, on the allowed threads. Leaving drops the tasks that remain."""
    threads = min(allowed_threads(), _MOST_THREADS)
    pool = ThreadPoolExecutor(threads, "medfuse-kernel")
    try:
        yield pool.map if threads > 1 else map
    finally:
        pool.shutdown(cancel_futures=True)
