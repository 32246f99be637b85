"""The whole page as HTML: its blocks, its style sheet, its security policy and its size limit.

Each block is rendered once, in pieces such as a table's rows. The page is then assembled with
fewer and fewer bytes for each block until it fits, and a block that was cut says so.
"""

import base64
import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from markupsafe import Markup, escape

from vicinal.render.page.content import Block, Gallery, Method, Page, Plot, Section, TableBlock
from vicinal.render.page.markup import TEMPLATES
from vicinal.render.page.svg import inline_svg

MOST_BYTES = 2_000_000
_LEAST_BLOCK_BYTES = 2_000
_MOST_COLUMNS = 120
_STYLE_SHEETS = ("page.css", "summary.css", "blocks.css")
# How page.html begins. Pages that earlier versions wrote must still match.
_SIGNATURE = re.compile(
    rb'<!DOCTYPE html>\s*<html lang="en">\s*<head>\s*<meta charset="utf-8">\s*'
    rb'<meta name="generator" content="vicinal">'
)


def render(page: Page) -> str:
    """Give the page as HTML, which is under 2 MB in UTF-8 and the same on every run.

    If it would be larger, the largest tables, galleries and charts are cut, each with a note.
    """
    blocks = [
        [_rendered(block, f"chart-{s}-{b}") for b, block in enumerate(section.blocks)]
        for s, section in enumerate(page.sections)
    ]
    attempts = (_assembled(page, blocks, *limits) for limits in _shrinking_limits(blocks))
    return next(html for html in attempts if len(html.encode()) < MOST_BYTES)


def framed(html: str) -> str:
    """Put a rendered page in a frame, so that its style and a notebook's leave each other alone."""
    # Without a base of its own, a link to a section would load the notebook into the frame.
    inner = escape(html.replace("<head>", '<head><base href="about:srcdoc">', 1))
    style = "width: 100%; height: 48em; border: 0"
    return f'<iframe title="Report" sandbox style="{style}" srcdoc="{inner}"></iframe>'


def is_page(path: Path) -> bool:
    """Whether vicinal wrote this file as a page, so that it may be replaced."""
    try:
        if not path.is_file():
            return False
        with path.open("rb") as stream:
            return _SIGNATURE.match(stream.read(256)) is not None
    except OSError:
        return False


@dataclass(frozen=True)
class _RenderedBlock:
    """A block whose rows, pictures, paragraphs or chart are rendered, and can be cut short."""

    block: Block
    pieces: list[Markup]
    running_sizes: list[int]
    rules: frozenset[str] = frozenset()

    def within(self, block_bytes: int) -> tuple[Markup, frozenset[str]]:
        """The HTML, with as many pieces as that many bytes hold, and its style rules."""
        shown = self.pieces[: bisect_right(self.running_sizes, block_bytes)]
        frame = getattr(_macros(), type(self.block).__name__)
        return frame(self.block, shown), self.rules if shown else frozenset()


def _rendered(block: Block, prefix: str) -> _RenderedBlock:
    """Render no more than fits on a page, so that a million rows cost no more than that."""
    macros = _macros()
    pieces: Iterable[Markup] = ()
    match block:
        case Plot():
            svg, rules = inline_svg(block.chart, prefix)
            return _RenderedBlock(block, [svg], [len(svg.encode()) + sum(map(len, rules))], rules)
        case TableBlock():
            pieces = _table_pieces(block)
        case Gallery():
            pieces = map(macros.picture, block.pictures)
        case Method():
            pieces = map(macros.paragraph, block.paragraphs)
    kept, sizes, total = [], [], 0
    for piece in pieces:
        total += len(piece.encode())
        if total > MOST_BYTES:
            break
        kept.append(piece)
        sizes.append(total)
    return _RenderedBlock(block, kept, sizes)


def _table_pieces(table: TableBlock) -> Iterable[Markup]:
    """The header, and then each row."""
    macros, numeric = _macros(), frozenset(table.numeric)
    yield macros.header(table.header[:_MOST_COLUMNS], numeric)
    for row in table.rows:
        yield macros.row(row[:_MOST_COLUMNS], numeric)


def _macros() -> Any:
    return TEMPLATES.get_template("blocks.html", globals={"most_columns": _MOST_COLUMNS}).module


def _shrinking_limits(blocks: list[list[_RenderedBlock]]) -> Iterator[tuple[int, int]]:
    """Ever fewer bytes for a block, and as a last resort ever fewer items in each list.

    With one item a list, and each text clipped, any page fits.
    """
    sizes = [size for part in blocks for block in part for size in block.running_sizes[-1:]]
    block_bytes, most = min(max(sizes, default=0), MOST_BYTES), 1024
    while block_bytes > _LEAST_BLOCK_BYTES:
        yield block_bytes, most
        block_bytes = block_bytes * 3 // 4
    while most:
        yield _LEAST_BLOCK_BYTES, most
        most //= 2


def _assembled(page: Page, blocks: list[list[_RenderedBlock]], block_bytes: int, most: int) -> str:
    shown = [[block.within(block_bytes) for block in part[:most]] for part in blocks[:most]]
    rules = sorted({rule for part in shown for _, needed in part for rule in needed})
    style = "\n".join([_style_sheets(), *rules])
    sections = page.sections[:most]
    ids = _ids(sections)
    return TEMPLATES.get_template("page.html").render(
        page=page,
        sections=[
            (section, anchor, [html for html, _ in part])
            for section, anchor, part in zip(sections, ids, shown, strict=True)
        ],
        anchors={section.key: anchor for section, anchor in zip(sections, ids, strict=True)},
        most=most,
        style=Markup(style),
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
    )


def _ids(sections: Sequence[Section]) -> list[str]:
    """The keys, made safe and distinct. The page's other ids all start with "page-" or "chart-"."""
    ids: list[str] = []
    for number, section in enumerate(sections):
        name = re.sub(r"\W", "_", section.key[:80], flags=re.ASCII)
        ids.append(name if name and name not in ids else f"section-{number}")
    return ids


@cache
def _style_sheets() -> str:
    return "".join(TEMPLATES.get_template(name).render() for name in _STYLE_SHEETS)
