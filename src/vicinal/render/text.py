"""Plain text: headed lines for a terminal, and names that fit a sentence, a table or an axis."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from vicinal.base.wording import printable, shortened

Line = tuple[str, str]
"""A heading and its text."""

WIDTH = 100
_HEADING_WIDTH = 11
METRICS = {"error_rate": "error", "balanced_error_rate": "balanced error", "rmse": "RMSE"}
ON_AN_AXIS, IN_A_SENTENCE, IN_A_TABLE = 22, 40, 60  # the longest name, in characters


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


def name_list(
    names: Sequence[object], most: int = 12, spell: Callable[[object], str] = shortened
) -> str:
    """Join the first few names with commas and no quotes, for a summary."""
    shown = ", ".join(map(spell, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def short(name: object, longest: int = IN_A_SENTENCE) -> str:
    """Cut a name's middle, since long names often differ only at the end."""
    text = printable(str(name))
    if len(text) <= longest:
        return text
    end = longest // 3
    return f"{text[: longest - end - 1]}\N{HORIZONTAL ELLIPSIS}{text[-end:]}"


def quoted(name: object) -> str:
    """A name for a sentence, where one such as 1 or no could be read as a part of it."""
    text = short(name)
    return f'"{text}"' if "'" in text else f"'{text}'"


def short_names(names: Sequence[object], longest: int) -> list[str]:
    """Shorten names, and number those that would then look alike."""
    shown = [short(name, longest) for name in names]
    uses = Counter(shown)
    return [text if uses[text] == 1 else f"{text} #{i}" for i, text in enumerate(shown, 1)]


def in_words(names: Sequence[str], most: int = 3) -> str:
    """Join as in "a, b and c", or "a, b, c and 4 more"."""
    parts = [*names[:most], f"{len(names) - most:,} more"] if len(names) > most else list(names)
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
