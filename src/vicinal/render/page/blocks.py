"""Each block as HTML of at most a given size. What does not fit is cut, and the block says so."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from vicinal.render.page.drawing import draw
from vicinal.render.page.markup import TEMPLATES
from vicinal.render.page.section import Block, Gallery, Method, Plot, Statement, Table

_MOST_COLUMNS = 120


@dataclass(frozen=True)
class Prepared:
    """A block whose rows, pictures, paragraphs or chart are rendered once, to be cut at will."""

    block: Block
    pieces: list[Markup]
    running_sizes: list[int]
    rules: frozenset[str] = frozenset()

    def within(self, allowance: int) -> tuple[Markup, frozenset[str]]:
        """The HTML, with as many pieces as that many bytes hold, and its style rules."""
        shown = self.pieces[: bisect_right(self.running_sizes, allowance)]
        frame = getattr(_macros(), type(self.block).__name__.lower())
        return frame(self.block, shown), self.rules if shown else frozenset()


def prepare(block: Block, prefix: str, most_bytes: int) -> Prepared:
    """Render no more than `most_bytes`, so that a million rows cost no more than a page."""
    macros = _macros()
    pieces: Iterable[Markup]
    match block:
        case Plot():
            drawing = draw(block.chart, prefix)
            size = len(drawing.svg.encode()) + sum(map(len, drawing.rules))
            return Prepared(block, [drawing.svg], [size], drawing.rules)
        case Table():
            pieces = _table_pieces(block)
        case Gallery():
            pieces = map(macros.picture, block.pictures)
        case Method():
            pieces = map(macros.paragraph, block.paragraphs)
        case Statement():
            pieces = ()
    kept, sizes, total = [], [], 0
    for piece in pieces:
        total += len(piece.encode())
        if total > most_bytes:
            break
        kept.append(piece)
        sizes.append(total)
    return Prepared(block, kept, sizes)


def _table_pieces(table: Table) -> Iterable[Markup]:
    """The header, and then each row."""
    macros, numeric = _macros(), frozenset(table.numeric)
    yield macros.header(table.header[:_MOST_COLUMNS], numeric)
    for row in table.rows:
        yield macros.row(row[:_MOST_COLUMNS], numeric)


def _macros() -> Any:
    return TEMPLATES.get_template("blocks.html", globals={"most_columns": _MOST_COLUMNS}).module
