"""Loading, while the user chooses images, what the first click would wait for."""

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from qtpy.QtCore import QObject

from napari_medfuse.methods import METHODS
from napari_medfuse.methods.method import Method
from napari_medfuse.metric_catalogue import METRICS
from napari_medfuse.pipeline.pair import Pair
from napari_medfuse.plugin.activity import Activity
from napari_medfuse.plugin.controls import later
from napari_medfuse.plugin.jobs import Job
from napari_medfuse.volume import Volume

_DELAY_MS = 300  # the widget is drawn first, and scrolling through the methods loads none
_SIDE = 128  # `lgca-cae` takes another way below this
_warm: set[tuple[str, str]] = set()


def open_torch_library() -> None:
    """Importing torch opens its main library with Python's lock held, which stalls the window.

    A call through ctypes lets go of the lock. Builds for a GPU are left to torch, which has to
    choose their other libraries first.
    """
    if sys.platform == "linux" and (spec := find_spec("torch")) and spec.origin:
        folder = Path(spec.origin).with_name("lib")
        if not any((folder / f"libtorch_{gpu}.so").exists() for gpu in ("cuda", "hip", "xpu")):
            dlopen = ctypes.CDLL(None).dlopen
            if dlopen(bytes(folder / "libtorch_global_deps.so"), os.RTLD_NOW | os.RTLD_GLOBAL):
                dlopen(bytes(folder / "libtorch_cpu.so"), os.RTLD_NOW)


def rehearse(method: Method, device: str) -> None:
    """Fuse and score a small pair, which imports, loads and compiles all that a real one needs."""
    open_torch_library()
    from napari_medfuse.pipeline.fusing import Fusion
    from napari_medfuse.pipeline.scoring import score_pair

    base, overlay = np.random.default_rng(0).random((2, _SIDE, _SIDE), np.float32)
    coarser, finer_and_turned = np.diag([1.1, 1.1, 1]), [[0.8, 0.1, 0], [-0.1, 0.8, 0], [0, 0, 1]]
    for affine in (coarser, np.array(finer_and_turned)):
        pair = Pair(Volume(base), Volume(overlay, affine=affine).shown(colormap=np.eye(3)))
        fused = Fusion(pair, replace(method, search=None), method.options(), device).run()
    score_pair(pair, fused, list(METRICS), device)


class WarmUp(QObject):
    """Rehearses each method as it is chosen. A failure is left for the click to report."""

    def __init__(
        self, parent: QObject, activity: Activity, chosen: Callable[[], list[tuple[str, str]]]
    ) -> None:
        """`chosen` gives the names of the methods that a click would run, each with its device."""
        super().__init__(parent)
        self._chosen, self._activity = chosen, activity
        self._job: Job | None = None
        self._soon = later(self, self._start, _DELAY_MS)
        self.look_soon()

    @property
    def is_done(self) -> bool:
        return self._job is None and not self._soon.isActive()

    def look_soon(self) -> None:
        self._soon.start()

    def stop(self) -> None:
        if self._job is not None:
            self._job.cancel()
        self._soon.stop()

    def _start(self) -> None:
        cold = [each for each in self._chosen() if each not in _warm]
        if cold and self._job is None and self._activity.job is None:
            _warm.add(cold[0])
            name, device = cold[0]
            self._job = Job(self, partial(rehearse, METHODS[name], device))
            self._job.ended.connect(self._end)
            self._job.start()

    def _end(self) -> None:
        self._job = None
        self.look_soon()
