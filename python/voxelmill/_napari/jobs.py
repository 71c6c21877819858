"""Work on another thread, with progress and cancellation."""

import threading
import time
from collections.abc import Callable
from typing import Any

from qtpy.QtCore import QCoreApplication, QObject, QTimer, Signal

from .._watch import observed_by
from .wording import message_of

_POLL_MILLISECONDS = 30


class _Cancelled(Exception):
    """Passes through the engine, which stops."""


class Job:
    """One piece of work. It touches nothing of Qt's, so it can outlive its widget."""

    def __init__(self, work: Callable[[], Any], stop: threading.Event) -> None:
        self.fraction = 0.0
        self.time_left = "starting"
        self.seconds = 0.0
        self.warnings: list[str] = []
        self.value: Any = None
        self.error: str | None = None
        self.was_cancelled = False
        self._stop = stop
        self.thread = threading.Thread(target=self._run, args=[work], name="voxelmill-napari")
        self.thread.start()

    def _run(self, work: Callable[[], Any]) -> None:
        start = time.monotonic()
        try:
            with observed_by(self):
                self.value = work()
        except _Cancelled:
            self.was_cancelled = True
        except Exception as error:
            self.error = message_of(error)
        self.seconds = time.monotonic() - start

    def advance(self, fraction: float, text: str) -> None:
        """Note the progress, or end the run."""
        if self._stop.is_set():
            raise _Cancelled
        self.fraction = fraction
        self.time_left = text

    def warn(self, message: str) -> None:
        """Note a warning."""
        if message not in self.warnings:
            self.warnings.append(message)


class _Stop:
    """The current job's flag. Qt can still reach it once the worker is destroyed."""

    def __init__(self) -> None:
        self.event = threading.Event()

    def set(self, *_: Any) -> None:
        self.event.set()


class Worker(QObject):
    """Runs one job at a time. Its signals carry the `Job`, on the GUI's thread."""

    advanced = Signal(object)
    finished = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._job: Job | None = None
        self._stop = _Stop()
        self._timer = QTimer(self)
        self._timer.setInterval(_POLL_MILLISECONDS)
        self._timer.timeout.connect(self._poll)
        stop = self._stop

        def halt() -> None:
            stop.set()

        # The application keeps the function alive. Otherwise the collector could clear it before
        # it destroys the worker, and calling it would crash.
        QCoreApplication.instance().aboutToQuit.connect(halt)
        self.destroyed.connect(halt)

    @property
    def is_busy(self) -> bool:
        """Whether `finished` is yet to come."""
        return self._job is not None

    def start(self, work: Callable[[], Any]) -> None:
        """Begin a job, in place of any that is under way."""
        self.abandon()
        self._stop.event = threading.Event()
        self._job = Job(work, self._stop.event)
        self._timer.start()

    def cancel(self) -> None:
        """Ask the job to stop. It still finishes, as cancelled unless it was all but done."""
        self._stop.set()

    def abandon(self) -> None:
        """Cancel the job, and hear no more of it."""
        self.cancel()
        self._job = None
        self._timer.stop()

    def _poll(self) -> None:
        if (job := self._job) is None:
            return
        if job.thread.is_alive():
            self.advanced.emit(job)
        else:
            self.abandon()
            self.finished.emit(job)
