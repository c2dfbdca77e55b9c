"""The one long job that a widget runs at a time: its progress, Cancel, and the message line."""

import time
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QApplication,
    QHBoxLayout,
    QLabel,
    QProgressBar,
    QVBoxLayout,
    QWidget,
)

from napari_medfuse.plugin.controls import action_button
from napari_medfuse.plugin.jobs import Job

_BAR_SECONDS = 0.25  # each move of the bar draws the window, while the job waits for Python's lock


class Message(QLabel):
    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("message")
        self.setTextFormat(Qt.TextFormat.PlainText)  # it quotes users' names
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.setWordWrap(True)
        self.setMinimumWidth(1)  # a long path must not widen the dock

    def say(self, text: str, failed: bool = False) -> None:
        self.setText(text)
        if self.property("failed") != failed:
            self.setProperty("failed", failed)
            self.setStyleSheet("")  # apply the property's rule


class Activity(QWidget):
    changed = Signal()
    """A job has begun or ended."""

    def __init__(self) -> None:
        super().__init__()
        self.job: Job | None = None
        self.progress = QProgressBar()
        self.cancel_button = action_button("Cancel", "Stop this run.", self.cancel)
        self._shown = "", 0.0
        self._started_from: QWidget | None = None
        self.message = Message()

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(row := QHBoxLayout())
        row.addWidget(self.progress)
        row.addWidget(self.cancel_button)
        layout.addWidget(self.message)
        self._set_job(None)

    def start(self, work: Callable[[], Any], then: Callable[[Any], None]) -> Job:
        job = Job(self, work)
        job.progressed.connect(self._show_progress)
        job.succeeded.connect(then)
        job.failed.connect(self.complain)
        job.ended.connect(self._end)
        self._show_progress(0, "Starting")
        self.say("")
        focused, self._started_from = QApplication.focusWidget(), None
        self._set_job(job)
        if focused is not None and not focused.isEnabled():  # Qt would pick any other
            self._started_from = focused
            self.cancel_button.setFocus()
        job.start()
        return job

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()
            self.say("Cancelled.")

    def say(self, text: str, failed: bool = False) -> None:
        self.message.say(text, failed)

    def complain(self, text: str) -> None:
        self.say(text, failed=True)

    def _end(self) -> None:
        had_focus = self.cancel_button.hasFocus()
        self._set_job(None)
        if had_focus and self._started_from is not None:
            self._started_from.setFocus()

    def _set_job(self, job: Job | None) -> None:
        self.job = job
        self.progress.setVisible(job is not None)
        self.cancel_button.setVisible(job is not None)
        self.changed.emit()

    def _show_progress(self, fraction: float, stage: str) -> None:
        if stage == self._shown[0] and time.monotonic() < self._shown[1] + _BAR_SECONDS:
            return
        self._shown = stage, time.monotonic()
        self.progress.setValue(round(100 * fraction))
        self.progress.setFormat(f"{stage}… %p%")
