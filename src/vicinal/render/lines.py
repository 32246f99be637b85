"""Headed lines of plain text."""

import textwrap
from collections.abc import Callable, Iterable, Sequence

from vicinal.base.wording import printable, shortened

Line = tuple[str, str]
"""A heading and its text."""

WIDTH = 100
_HEADING_WIDTH = 11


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


def listing(
    names: Sequence[object], most: int = 12, spell: Callable[[object], str] = shortened
) -> str:
    """Join the first few names with commas and no quotes, for a summary."""
    shown = ", ".join(map(spell, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
