"""The duplicates that were found, with their summary and their CSV."""

from collections.abc import Iterator, Sequence
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.wording import counted, option, percent, shortened
from vicinal.data.table import Cells, Origin
from vicinal.model.split.copies import Copies
from vicinal.model.split.groups import group_sizes, joined
from vicinal.render.export import csv_blocks
from vicinal.render.text import Line, in_words, layout, short

_DESCRIPTIONS = {
    "exact": ("exact copy", "exact copies"),
    "near": ("near-copy", "near-copies"),
    "template": ("variant of a template", "variants of a template"),
    "picture": ("edited version", "edited versions"),
    "radius": ("row within the radius", "rows within the radius"),
}
_EXAMPLES, _LONGEST_EXAMPLE = 3, 60
_NOTABLE_SHARE = 0.02


class Duplicates:
    """Groups of rows that repeat each other.

    Attributes
    ----------
    groups : int64 array of shape (rows,)
        Each row's group, numbered from 0 by first appearance. Most groups are of one row.
    keep : bool array of shape (rows,)
        True for one row of each group: the first or, of pictures, the largest file.
    originals : int64 array of shape (rows,)
        The row that each one repeats, or its own number if it is kept.
    kinds : object array of shape (rows,)
        How a row repeats it: "exact", "near", "template" or "picture", or "" if it is kept.
    files : object array of shape (rows,), or None
        The rows' paths within their folder.
    notes : list of str
        What was assumed, left out or passed over.
    """

    def __init__(
        self,
        copies: Sequence[Copies],
        origin: Origin,
        notes: Sequence[str] = (),
        identifiers: Sequence[Cells] = (),
        texts: NDArray[Any] | None = None,
        file_sizes: NDArray[Any] | None = None,
    ) -> None:
        self._origin, self._identifiers, self._texts = origin, identifiers, texts
        self.files, self.notes = origin.files, list(notes)
        self.groups = rows = np.arange(len(copies[0].groups))
        self.originals, self.kinds = rows.copy(), np.full(len(rows), "", object)
        best_first = rows if file_sizes is None else np.argsort(-file_sizes, kind="stable")
        for each in copies:
            self.groups = joined(self.groups, each.groups)
            best = best_first[np.unique(self.groups[best_first], return_index=True)[1]][self.groups]
            new = (self.originals == rows) & (best != rows)
            self.kinds[new], self.originals[new] = each.kind, best[new]
            if each.n_kept_apart >= _NOTABLE_SHARE * len(rows):
                self.notes.append(
                    f"{_described(each.n_kept_apart, each.kind)} went unlisted because other "
                    f"columns differ. {option('drop')} leaves a column out."
                )
        self.keep = self.originals == rows

    def __repr__(self) -> str:
        return layout(self.lines())

    def lines(self) -> list[Line]:
        """The summary, as headings and their texts."""
        n_rows, sizes = len(self.groups), np.bincount(self.groups)
        n_repeats, notes = n_rows - len(sizes), [("Note", each) for each in self.notes]
        if not n_repeats:
            return [("Duplicates", f"None among {counted(n_rows, 'row')}."), *notes]
        found = (
            f"{n_repeats:,} of {n_rows:,} rows ({percent(n_repeats / n_rows)}), in "
            f"{counted(np.count_nonzero(sizes > 1), 'group')} of up to {sizes.max():,} rows. "
            f"Keeping one row of each group leaves {len(sizes):,}."
        )
        counts = {kind: np.bincount(self.originals[self.kinds == kind]) for kind in _DESCRIPTIONS}
        counts = {kind: each for kind, each in counts.items() if len(each)}
        kinds = in_words([_described(each.sum(), kind) for kind, each in counts.items()])
        examples = [
            ("Example", self._example(row, kind))
            for kind, each in counts.items()
            for row in np.argsort(-each, kind="stable")[: ceil(_EXAMPLES / len(counts))]
            if each[row]
        ]
        return [("Duplicates", found), ("Kinds", f"{kinds}."), *examples, *notes]

    def _example(self, row: int, kind: str) -> str:
        repeats = np.flatnonzero((self.originals == row) & (self.kinds == kind))
        unit, names = self._names(np.append(row, repeats))
        first, *others = map(short, names)
        text = "" if self._texts is None else f' "{shortened(self._texts[row], _LONGEST_EXAMPLE)}"'
        return (
            f"{unit.title()} {first}{text} has {_described(len(others), kind)}: {in_words(others)}."
        )

    def _names(self, rows: NDArray[Any]) -> tuple[str, NDArray[Any]]:
        if self.files is not None:
            return "file", self.files[rows]
        return ("line", self._origin.lines[rows]) if self._origin.written else ("row", rows)

    def csv_blocks(self) -> Iterator[bytes]:
        """The rows that have duplicates, a group at a time, with the one to keep first."""
        rows = np.flatnonzero(group_sizes(self.groups) > 1)
        rows = rows[np.lexsort((~self.keep[rows], self.groups[rows]))]
        unit, names = self._names(rows)
        ours = {
            "row": rows,
            unit: names,  # the same column, unless the rows are lines or files
            "group": self.groups[rows],
            "keep": self.keep[rows],
            "kind": self.kinds[rows],
            "original": self.originals[rows],
        }
        theirs = [(each.name, each.flat()[rows]) for each in self._identifiers]
        return csv_blocks(theirs, [*ours.items()])


def _described(count: int, kind: str) -> str:
    return f"{count:,} {_DESCRIPTIONS[kind][int(count != 1)]}"
