"""Progress and notices. Lower layers announce work; an upper layer chooses to show it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from vicinal.base.wording import printable

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


def _silent(_description: str, _total: int | None) -> AbstractContextManager[Advance]:
    return nullcontext(lambda _done: None)


_display: ContextVar[Display] = ContextVar("display", default=_silent)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """Announce work. The context gives a function to call with each amount newly done."""
    return _display.get()(description, total)


@contextmanager
def shown_by(display: Display) -> Iterator[None]:
    """Send the tasks announced inside this context to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def silenced() -> AbstractContextManager[None]:
    """Hide the tasks announced inside this context, which are parts of a larger one."""
    return shown_by(_silent)


def notice(message: str) -> None:
    """Tell the user something that is not a result."""
    print(printable(message), file=sys.stderr, flush=True)
