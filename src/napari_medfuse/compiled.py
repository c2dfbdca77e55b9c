"""Formulas that are written once, and run on tensors or in the CPU loops that numba compiles.

numba's cache notices a change only in a loop's own file, so a formula belongs beside its loop,
and a change to the helpers here needs the `__pycache__` folders cleared.

In a loop, unsigned indices spare the check for negative ones, which would stop vectorisation, and
only `np.float32` constants keep the arithmetic in float32.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import njit
from numba.extending import overload, register_jitable

if TYPE_CHECKING:
    from torch import Tensor

formula = register_jitable(forceinline=True, error_model="numpy")


def loop(*fastmath: str) -> Callable[[Callable[..., Any]], Any]:
    """Compile on the first call, with these of LLVM's flags, to run without Python's lock."""

    def compiled(function: Callable[..., Any]) -> Any:
        options = {"nogil": True, "error_model": "numpy", "fastmath": set(fastmath)}
        try:
            return njit(function, cache=True, **options)
        except RuntimeError:  # no folder can be written, as in a read-only container
            return njit(function, **options)

    return compiled


def can_compile(*tensors: Tensor) -> bool:
    return all(each.is_cpu and not each.requires_grad for each in tensors)


def where(condition: Any, chosen: Any, other: Any) -> Any:
    import torch  # registration runs without it

    return torch.where(condition, chosen, other)


def above(value: Any, floor: float, other: float) -> Any:
    """The value where it is above the floor. Its gradient is much faster than `where`'s."""
    import torch

    return torch.threshold(value, floor, other)


def larger(value: Any, other: Any) -> Any:
    return value.clamp_min(other)


def smaller(value: Any, other: Any) -> Any:
    return value.clamp_max(other)


def root(value: Any) -> Any:
    return value.sqrt()


@formula
def three(values: np.ndarray, at: int, step: int) -> Any:
    return values[np.uint64(at)], values[np.uint64(at + step)], values[np.uint64(at + 2 * step)]


@formula
def nine(values: np.ndarray, at: int, pitch: int) -> Any:
    """The 3×3 pixels from a corner on, in a flat image."""
    return three(values, at, 1), three(values, at + pitch, 1), three(values, at + 2 * pitch, 1)


@formula
def store(out: np.ndarray, at: int, step: int, values: Any) -> None:
    """Write a tuple of up to about eight values. The loop over a longer one is not unrolled."""
    for index in range(len(values)):
        out[np.uint64(at + index * step)] = values[index]


def _on_scalars(function: Any, implementation: Any) -> None:
    overload(function, strict=False)(lambda *_: implementation)


_on_scalars(where, lambda condition, chosen, other: chosen if condition else other)
_on_scalars(above, lambda value, floor, other: other if value <= floor else value)
_on_scalars(larger, lambda value, other: value if value > other else other)
_on_scalars(smaller, lambda value, other: value if value < other else other)
_on_scalars(root, lambda value: np.sqrt(value))
