"""Showing announced work on standard error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from vicinal.base import progress
from vicinal.base.figures import printable

_SECONDS_BEFORE_LOGGING = 2.0


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show bars that vanish on a terminal, and in a log one line for each slow task."""
    if not sys.stderr.isatty():
        with progress.shown_by(_log_if_slow):
            yield
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    with bars, progress.shown_by(partial(_bar, bars)):
        yield


@contextmanager
def _bar(bars: Progress, description: str, total: int | None) -> Iterator[progress.Advance]:
    task = bars.add_task(printable(description), total=total)
    try:
        yield partial(bars.advance, task)
    finally:
        bars.remove_task(task)


@contextmanager
def _log_if_slow(description: str, _total: int | None) -> Iterator[progress.Advance]:
    line = f"{printable(description)} ..."
    timer = threading.Timer(_SECONDS_BEFORE_LOGGING, progress.notice, [line])
    timer.start()
    try:
        yield lambda _done: None
    finally:
        timer.cancel()
