"""Progress on standard error: bars on a terminal, and occasional lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from vicinal.base import progress
from vicinal.base.wording import printable

Pause = Callable[[], AbstractContextManager[None]]

_SECONDS_BEFORE_LOGGING = 2.0
_LEAST_SECONDS_APART, _MOST_SECONDS_APART = 15.0, 600.0


@contextmanager
def showing_progress() -> Iterator[Pause]:
    """Show bars that vanish on a terminal, and in a log a line now and then for each slow task.

    It gives a context in which the bars are off the screen, so that other text can be written.
    """
    if not sys.stderr.isatty():
        with progress.shown_by(_Log().task):
            yield nullcontext
        return
    bars = _Bars()
    try:
        bars.show()
        with progress.shown_by(bars.task):
            yield bars.paused
    finally:
        bars.hide()


class _Bars:
    def __init__(self) -> None:
        from rich.console import Console  # slow to import, and a log does without it
        from rich.progress import (
            BarColumn,
            Progress,
            TaskProgressColumn,
            TextColumn,
            TimeElapsedColumn,
        )

        # The bars need the escape codes that the command line spells out in all other output.
        stream = getattr(sys.stderr, "unguarded", sys.stderr)
        self._console = Console(file=stream, markup=False, emoji=False, highlight=False)
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=self._console,
        )
        self._live: Any = None

    def show(self) -> None:
        from rich.live import Live

        # A new Live each time, since a restarted one would erase as many lines as it had before.
        self._live = Live(self._bars, console=self._console, transient=True, redirect_stdout=False)
        self._live.start(refresh=True)

    def hide(self) -> None:
        if self._live:
            self._live.stop()
        self._live = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.hide()
        yield
        self.show()

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        task = self._bars.add_task(printable(description), total=total)
        if self._live:
            self._live.refresh()
        try:
            yield lambda done: self._bars.advance(task, done)
        finally:
            self._bars.remove_task(task)


@dataclass(eq=False)
class _Task:
    description: str
    total: int
    done: int = 0

    def advance(self, done: int) -> None:
        self.done += done


class _Log:
    """Tasks within one that has a total get no lines of their own, as they may be thousands."""

    def __init__(self) -> None:
        self._measured: list[_Task] = []

    @contextmanager
    def task(self, description: str, total: int | None) -> Iterator[progress.Advance]:
        task, ended = _Task(description, total or 0), threading.Event()
        is_part = bool(self._measured)
        if total:
            self._measured.append(task)
        if not is_part:
            threading.Thread(target=self._report, args=(task, ended), daemon=True).start()
        try:
            yield task.advance
        finally:
            ended.set()
            if total:
                self._measured.remove(task)

    def _report(self, task: _Task, ended: threading.Event) -> None:
        start, seconds = time.monotonic(), 0.0
        if ended.wait(_SECONDS_BEFORE_LOGGING):
            return
        progress.notice(f"{task.description} ...")
        while task.total and not ended.wait(_seconds_apart(seconds)):
            seconds = time.monotonic() - start
            shares = [f"{t.description}: {100 * t.done // t.total}%" for t in self._measured[:]]
            progress.notice(f"[{timedelta(seconds=round(seconds))}] {' > '.join(shares)}")


def _seconds_apart(seconds_so_far: float) -> float:
    return min(max(_LEAST_SECONDS_APART, seconds_so_far / 4), _MOST_SECONDS_APART)
