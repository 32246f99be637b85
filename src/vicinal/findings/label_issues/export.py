"""The rows to review as columns, for a CSV file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vicinal.data.dataset import Features, Label, readable_columns
from vicinal.data.table import distinct_names
from vicinal.findings.label_issues.labels import LabelIssue
from vicinal.findings.label_issues.measure import Review
from vicinal.findings.label_issues.neighborhoods import RowReference
from vicinal.model.fitted import Fitted
from vicinal.render.explanation import joined
from vicinal.render.export import CsvColumn

# A set of many duplicates would otherwise be listed in full beside each of them.
_MOST_DUPLICATES_NAMED = 10


class _Entry(NamedTuple):
    kind: str
    row: RowReference
    neighbors: Sequence[RowReference]
    suggestion: Label | None
    score: float | None = None
    column: str | None = None


def review_columns(record: Review, fitted: Fitted) -> list[CsvColumn]:
    """A line for each flagged row and kind. In a conflict, a row's neighbors are its duplicates."""
    entries = list(_entries(record))
    rows, near = [each.row for each in entries], [each.neighbors for each in entries]
    noun = "line" if fitted.training.files is None else "file"

    def beside(row: RowReference) -> str | int:
        apart = row.part == "test" and fitted.provenance.split == "file"
        return f"test {row.file or row.line}" if apart else row.file or row.line

    plain: dict[str, list[object]] = {
        "kind": [each.kind for each in entries],
        "source": [record.test_source if row.part == "test" else record.source for row in rows],
        "part": [row.part for row in rows],
        noun: [row.file or row.line for row in rows],
        "target": [_blank(row.target) for row in rows],
        "suggestion": [_blank(each.suggestion) for each in entries],
        "score": ["" if each.score is None else f"{each.score:.4g}" for each in entries],
        "odd_column": [_blank(each.column) for each in entries],
    }
    columns = [
        *((name, np.array(values, object)) for name, values in plain.items()),
        (f"neighbor_{noun}s", joined(map(beside, line) for line in near)),
        ("neighbor_targets", joined((_blank(row.target) for row in line) for line in near)),
        *readable_columns(features_of(rows, fitted), fitted.schema).items(),
    ]
    names = distinct_names([name for name, _ in columns])
    return [(name, values) for name, (_, values) in zip(names, columns, strict=True)]


def features_of(rows: Sequence[RowReference], fitted: Fitted) -> Features:
    """The cells of these rows, in their order."""
    in_test = np.array([row.part == "test" for row in rows], bool)
    positions = np.array([row.position for row in rows], np.intp)
    training, test = fitted.training.take(positions[~in_test]), fitted.test.take(positions[in_test])
    return training.followed_by(test).features.take(np.argsort(np.argsort(in_test, kind="stable")))


def _entries(record: Review) -> Iterator[_Entry]:
    def of(kind: str, issues: Sequence[LabelIssue]) -> Iterator[_Entry]:
        return (_Entry(kind, e.row, e.neighbors, e.suggestion, e.score) for e in issues)

    yield from of("probably wrong", record.probably_wrong)
    yield from of("far target", record.far_targets)
    for conflict in record.conflicts:
        for row in conflict.rows:
            others = [each for each in conflict.rows[: _MOST_DUPLICATES_NAMED + 1] if each != row]
            yield _Entry("conflicting copy", row, others, conflict.suggestion)
    for odd in record.outliers:
        yield _Entry("outlier", odd.row, odd.neighbors, None, odd.score, odd.column)
    yield from of("ambiguous", record.ambiguous)


def _blank(value: Label | None) -> Label:
    return "" if value is None else value
