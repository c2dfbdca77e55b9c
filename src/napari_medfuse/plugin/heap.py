"""Keeping Python's garbage collector from going through all of napari and torch during a job.

That stops every thread for a third of a second, and napari asks for it whenever a layer is removed.
Objects that are set aside are still freed by their reference counts, but not if in a cycle. So they
are all taken back before a layer among them is removed, and when a widget closes.
"""

import gc
import sys
from typing import Any

_FEW_MODULES = 20


class _Heap:
    def __init__(self) -> None:
        self._modules: int | None = None  # how many were loaded when it was set aside
        self._newer_layers: set[object] = set()

    def set_aside(self) -> None:
        """Call it often: it acts only the first time, and after a library has been loaded."""
        if self._modules is None or len(sys.modules) > self._modules + _FEW_MODULES:
            self._modules, self._newer_layers = len(sys.modules), set()
            gc.freeze()

    def take_back(self) -> None:
        if self._modules is not None:
            self._modules = None
            gc.unfreeze()

    def is_quick_to_remove(self, layer: Any) -> bool:
        return self._modules is not None and layer.unique_id in self._newer_layers

    def follow(self, layers: Any) -> None:
        layers.events.inserted.connect(self._note_layer)
        layers.events.removing.connect(self._release_layer)

    def _note_layer(self, event: Any) -> None:
        self._newer_layers.add(event.value.unique_id)

    def _release_layer(self, event: Any) -> None:
        if not self.is_quick_to_remove(event.source[event.index]):
            self.take_back()


HEAP = _Heap()
