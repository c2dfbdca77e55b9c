"""Spreading work that must be done on the main thread over several turns of the event loop."""

from collections import deque
from collections.abc import Iterator

from qtpy.QtCore import QObject

from napari_medfuse.plugin.controls import later

PAUSE_MS = 20
"""Long enough for the window to draw, and to take a click."""


class Steps(QObject):
    """Runs generators one after another. The window draws at each `yield`."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._queue: deque[Iterator[None]] = deque()
        self._soon = later(self, self._step, PAUSE_MS)

    @property
    def is_done(self) -> bool:
        return not self._queue

    def add(self, steps: Iterator[None]) -> None:
        self._queue.append(steps)
        if not self._soon.isActive():
            self._soon.start()

    def finish(self) -> None:
        """Do all that is left now."""
        while self._queue:
            self._step()

    def _step(self) -> None:
        try:
            while self._queue and next(self._queue[0], self) is self:
                self._queue.popleft()
        finally:  # what comes after a failed generator still runs
            if self._queue:
                self._soon.start()
