"""Choosing a device, and knowing its memory and cores. torch is imported on first use."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from napari_medfuse.errors import MedfuseError

if TYPE_CHECKING:
    import torch

Map = Callable[..., Iterator[Any]]


def resolve_device(name: str | torch.device) -> torch.device:
    """Return the named device. `auto` takes CUDA, then Apple's MPS, then the CPU."""
    import torch

    present = {
        "cuda": torch.cuda.device_count() if torch.cuda.is_available() else 0,
        "mps": int(torch.backends.mps.is_available()),
        "cpu": 1,
    }
    usable = [kind for kind, count in present.items() if count]
    wanted = str(name).strip().lower()
    if wanted == "auto":
        return torch.device(usable[0])
    way_out = f"Use {' or '.join(map(repr, ['auto', *usable]))}."
    match = re.fullmatch(r"(cuda|mps|cpu)(?::(\d))?", wanted)
    if match is None:
        raise MedfuseError(f"'{name}' is not a device. {way_out}")
    if int(match[2] or 0) >= present[match[1]]:
        cause = "PyTorch finds no such GPU on this machine"
        if match[1] == "cuda" and not torch.backends.cuda.is_built():
            cause = "this PyTorch was built without CUDA"
        raise MedfuseError(f"The device '{name}' is not available: {cause}. {way_out}")
    return torch.device(wanted)


def free_memory(device: torch.device) -> int:
    """Bytes that a job could still take on the device."""
    import psutil
    import torch

    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    return psutil.virtual_memory().available


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an error class. MPS, cuFFT and the CPU raise a bare RuntimeError.
    phrases = ("out of memory", "can't allocate memory", "not enough memory", "alloc_failed")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error).lower() for phrase in phrases)
    )


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether this is a CPU with bfloat16 instructions, which double a network's speed."""
    import torch

    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def allowed_threads() -> int:
    """As many as torch has if it is loaded, else what OMP_NUM_THREADS and the machine allow."""
    # Another thread may be halfway through importing torch.
    if from_torch := getattr(sys.modules.get("torch"), "get_num_threads", None):
        return from_torch()
    import numba

    cores, limit = numba.config.NUMBA_NUM_THREADS, os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


@contextmanager
def on_all_cores(most: int) -> Iterator[Map]:
    """A `map` for code without torch, on up to `most` threads. Leaving drops what remains."""
    threads = min(allowed_threads(), most)
    pool = ThreadPoolExecutor(threads, "medfuse-kernel")
    try:
        yield pool.map if threads > 1 else map
    finally:
        pool.shutdown(cancel_futures=True)
