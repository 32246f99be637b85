"""Headed lines of plain text."""

import textwrap
from collections.abc import Iterable, Sequence

from vicinal.base.wording import printable, shortened

Line = tuple[str, str]
"""A heading and its text."""

WIDTH = 100
_HEADING_WIDTH = 11
_MOST_NAMES = 12


def layout(lines: Iterable[Line], width: int = WIDTH) -> str:
    return "\n".join(
        textwrap.fill(
            printable(text),
            max(width, 40),
            initial_indent=heading.ljust(_HEADING_WIDTH),
            subsequent_indent=" " * _HEADING_WIDTH,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for heading, text in lines
    )


def listing(names: Sequence[object]) -> str:
    shown = ", ".join(map(shortened, names[:_MOST_NAMES]))
    return shown if len(names) <= _MOST_NAMES else f"{shown} and {len(names) - _MOST_NAMES:,} more"
