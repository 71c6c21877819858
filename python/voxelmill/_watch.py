"""Showing a run's progress and warnings, in a terminal, in a notebook or to an observer."""

import contextlib
import html
import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from ._errors import warn

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_BAR_WIDTH = 24
# A closed or missing stream must not end the run.
_STREAM_ERRORS = (OSError, ValueError, AttributeError)


class Observer(Protocol):
    """Receives progress and warnings in place of the display. An exception ends the run."""

    def advance(self, fraction: float, text: str) -> None:
        """Receive the run's progress, several times a second."""

    def warn(self, message: str) -> None:
        """Receive a warning."""


_observer: ContextVar[Observer | None] = ContextVar("voxelmill_observer", default=None)


@contextlib.contextmanager
def observed_by(observer: Observer) -> Iterator[None]:
    """Report this thread's plans and runs to `observer`. Python's warning filters are global."""
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def give_notices(notices: Iterable[Mapping[str, str]]) -> None:
    """Give the engine's notices to the observer, or else as warnings."""
    if (observer := _observer.get()) is None:
        warn(notices)
        return
    for notice in notices:
        observer.warn(notice["message"])


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _in_terminal() -> bool:
    with contextlib.suppress(*_STREAM_ERRORS):
        return sys.stderr.isatty()
    return False


def _time_left(seconds: float | None) -> str:
    if seconds is None:
        return "starting"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02} left"


class Watcher:
    """Called by the engine, on the thread that started the run."""

    _next_draw = _QUIET_SECONDS
    _display: Any = None
    _line_length = 0

    def __init__(self, progress: bool | None) -> None:
        self._wanted = progress

    def notice(self, notices: str) -> None:
        """Give notices, which come as JSON."""
        self.close()
        give_notices(json.loads(notices))

    def tick(self, device: str, fraction: float, elapsed: float, remaining: float | None) -> None:
        """Redraw the progress if it is time to."""
        if (observer := _observer.get()) is not None:
            observer.advance(fraction, _time_left(remaining))
            return
        if self._wanted is False or elapsed < self._next_draw:
            return
        self._next_draw = elapsed + _REDRAW_SECONDS
        text = f"{fraction:4.0%}  {_time_left(remaining)}  {device}"
        if _in_notebook():
            self._show(f'<progress value="{fraction:.3f}"></progress> {html.escape(text)}')
        elif self._wanted or _in_terminal():
            bar = "#" * round(fraction * _BAR_WIDTH)
            self._write(f"[{bar:{_BAR_WIDTH}}] {text}"[:79])

    def close(self) -> None:
        """Remove whatever was drawn."""
        if self._display is not None:
            self._show("")
        if self._line_length:
            self._write("")

    def _show(self, markup: str) -> None:
        from IPython.display import HTML, display

        if self._display is None:
            self._display = display(HTML(markup), display_id=True)
        else:
            self._display.update(HTML(markup))

    def _write(self, line: str) -> None:
        with contextlib.suppress(*_STREAM_ERRORS):
            sys.stderr.write(f"\r{line:{self._line_length}}\r")
            sys.stderr.flush()
        self._line_length = len(line)
