"""Running work off the main thread, with progress, cancelling and failures as messages."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from napari.qt.threading import FunctionWorker
from qtpy.QtCore import QObject, QTimer, Signal

from napari_medfuse.errors import MedfuseError
from napari_medfuse.plugin.controls import later
from napari_medfuse.plugin.heap import HEAP
from napari_medfuse.plugin.steps import PAUSE_MS
from napari_medfuse.progress import Watcher, watched

_PROGRESS_INTERVAL_MS = 50
_DRAWING_S, _LONGEST_WAIT_S = 0.04, 0.5


class Cancelled(BaseException):
    """Not an `Exception`, so that no handler on the way up mistakes it for a failure."""


def attempt(work: Callable[[], Any], watcher: Watcher) -> tuple[Any, str | None]:
    """The work's result and None, or None and why there is no result."""
    try:
        with watched(watcher):
            return work(), None
    except Cancelled:
        return None, "Cancelled."
    except MedfuseError as error:
        return None, str(error)
    except Exception as error:
        logging.getLogger(__name__).exception("A job failed")
        return None, f"It failed unexpectedly. {type(error).__name__}: {error}"


class RightOfWay:
    """Jobs wait while the main thread adds a layer and draws it, which then takes half as long."""

    _until = 0.0

    @classmethod
    @contextmanager
    def taken(cls) -> Iterator[None]:
        began = time.monotonic()
        cls._until = began + _LONGEST_WAIT_S
        try:
            yield
        finally:
            now = time.monotonic()
            cls._until = now + min(now - began, _DRAWING_S)

    @classmethod
    def is_taken(cls) -> bool:
        return time.monotonic() < cls._until


class _Shared:
    """All that the thread touches, so that the Qt objects may be deleted under it."""

    progress = 0.0, "Starting"
    worker: Any = None

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work = [work]

    def run(self) -> tuple[Any, str | None]:
        return attempt(self._work.pop(), self.report)  # so that its inputs are freed as it ends

    def report(self, fraction: float, stage: str) -> None:
        while RightOfWay.is_taken():
            time.sleep(0.005)
        # napari sets this too, when it quits.
        if self.worker.abort_requested:
            raise Cancelled
        self.progress = fraction, stage or self.progress[1]


class Job(QObject):
    """One piece of work. It emits `succeeded` or `failed` unless cancelled, and then `ended`."""

    progressed = Signal(float, str)
    succeeded = Signal(object)
    failed = Signal(str)
    ended = Signal()

    def __init__(self, parent: QObject, work: Callable[[], Any]) -> None:
        super().__init__(parent)
        shared = self._shared = _Shared(work)
        # Not by `create_worker`, whose workers napari's window keeps for good.
        worker = shared.worker = FunctionWorker(shared.run)
        worker.returned.connect(self._receive)
        worker.finished.connect(self._deliver)
        self._outcomes: list[tuple[Any, str | None]] = []
        self._soon = later(self, self._deliver, PAUSE_MS)
        self.destroyed.connect(lambda: shared.worker.quit())
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._show_progress)

    def start(self) -> None:
        HEAP.set_aside()
        self._timer.start(_PROGRESS_INTERVAL_MS)
        self._shared.worker.start()

    def cancel(self) -> None:
        """End now. The thread stops at its next checkpoint, and whatever it made is dropped."""
        self._shared.worker.quit()
        self._outcomes.clear()
        self._end()

    def _show_progress(self) -> None:
        HEAP.set_aside()
        self.progressed.emit(*self._shared.progress)

    def _receive(self, outcome: tuple[Any, str | None]) -> None:
        if not self._shared.worker.abort_requested:
            self._outcomes.append(outcome)

    def _deliver(self) -> None:
        if RightOfWay.is_taken():  # another job has just ended, and its layer is drawn first
            self._soon.start()
            return
        with RightOfWay.taken():
            if self._outcomes:
                result, failure = self._outcomes.pop()
                if failure is None:
                    self.succeeded.emit(result)
                else:
                    self.failed.emit(failure)
            self._end()

    def _end(self) -> None:
        if self._timer.isActive():
            self._timer.stop()
            self.ended.emit()
            self.deleteLater()
