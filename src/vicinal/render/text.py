"""Plain text: headed lines for a terminal or a notebook, and names that fit their place."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from html import escape

from vicinal.base.wording import printable, shortened

Line = tuple[str, str]
"""A heading and its text."""

WIDTH = 100
HEADING_WIDTH = 11
METRICS = {"error_rate": "error", "balanced_error_rate": "balanced error", "rmse": "RMSE"}
ON_AN_AXIS, IN_A_SENTENCE, IN_A_TABLE = 22, 40, 60  # the longest name, in characters


def layout(lines: Iterable[Line], width: int = WIDTH) -> str:
    return "\n".join(
        textwrap.fill(
            printable(text),
            max(width, 40),
            initial_indent=heading.ljust(HEADING_WIDTH),
            subsequent_indent=" " * HEADING_WIDTH,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for heading, text in lines
    )


def paragraphs(parts: Iterable[Iterable[Line]], width: int = WIDTH) -> str:
    return "\n\n".join(filter(None, (layout(part, width) for part in parts)))


def as_html(title: str, parts: Iterable[Iterable[Line]]) -> str:
    """Lay out the lines for a notebook, in its own font and colors. All text is escaped."""
    grid = "display: grid; grid-template-columns: 6.5em minmax(0, 1fr); gap: 0.25em 1em"
    rule = "border-top: 1px solid #8886; padding: 0.6em 0"
    html = f'<div style="font-weight: 600; padding-bottom: 0.5em">{escape(printable(title))}</div>'
    for part in parts:
        cells = "".join(
            f'<b style="color: {"#d43a2a" if heading == "Warning" else "inherit"}">{heading}</b>'
            f"<span>{escape(printable(text))}</span>"
            for heading, text in part
        )
        html += f'<div style="{grid}; {rule}">{cells}</div>' * bool(cells)
    # The classes keep Jupyter from reading a label such as $5-$10 as a formula.
    style = "max-width: 56em; line-height: 1.4; overflow-wrap: anywhere"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{style}">{html}</div>'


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


def path_end(path: str, longest: int) -> str:
    """Cut a path's start, since its end tells it from the others."""
    text = printable(path)
    return text if len(text) <= longest else f"\N{HORIZONTAL ELLIPSIS}{text[1 - longest :]}"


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
