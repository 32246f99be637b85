"""Columns that give the target away, judged on a sample of the training rows.

A leak cannot be proved from the data, so the rules ask for a nearly exact match, which strong but
honest columns seldom reach.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Schema
from vicinal.model.formulas import compared_pair, linear_terms
from vicinal.model.split.groups import Codes

Floats = NDArray[np.float64]

_MOST_ROWS = 10_000
_MOST_CELLS = 2_000_000
_FEWEST_ROWS = 30
_FEWEST_GUESSED_WRONG = 10
# Shares of the loss of guessing that a column may leave.
_LEFT_OF_MISTAKES = 0.02
_LEFT_OF_VARIANCE = 0.005
_LEFT_BY_NOISY_COPY = 0.1
_LEFT_BY_WEAK_COLUMN = 0.5
_MOST_LEAKS = 3


@dataclass(frozen=True)
class Leak:
    """Columns that determine the target, and `how`, as a phrase that follows "the target"."""

    columns: tuple[str, ...]
    how: str

    @property
    def warning(self) -> str:
        drops = " ".join(f"--drop {shlex.quote(name)}" for name in self.columns)
        subject = "that column is" if len(self.columns) == 1 else "those columns are"
        return (
            f"Suspected leak: in the training rows, the target {self.how}. Unless {subject} known "
            f"before the target is, the guarantee is void in real use. Fit again with {drops}"
        )


def find_leaks(
    training: Examples, rows: NDArray[np.intp], groups: Codes | None, schema: Schema
) -> tuple[Leak, ...]:
    """Look in these `rows` of `training`, which must be distinct and in random order."""
    if schema.row_shape is not None and len(schema.row_shape) > 1:
        return ()
    names = list(schema.number_sources)
    n_numbers = len(names)
    names += [column.name for column in schema.categories]
    n_rows = min(len(rows), _MOST_ROWS, max(_MOST_CELLS // max(len(names), 1), 200))
    if n_rows < _FEWEST_ROWS or len(schema.used) < 2:
        return ()
    sample = training.take(rows[:n_rows])
    table = np.hstack([sample.features.numbers, sample.features.categories], dtype=np.float64)
    # A column that only tells the groups apart must not pass for one that tells the target.
    units = np.arange(n_rows) if groups is None else groups[rows[:n_rows]]
    half = np.unique(units, return_inverse=True)[1] % 2 == 1
    alone = _single_columns(table, sample.targets, half, schema) if half.any() else []
    leaking = list(dict.fromkeys(names[i] for i in alone))
    # Where many columns each tell the answer, the task is just easy.
    if len(leaking) > _MOST_LEAKS or len(leaking) == len(schema.used):
        return ()
    leaks = [Leak((name,), f"can be read off {name!r} alone") for name in leaking]
    others = [i for i in range(n_numbers) if names[i] not in leaking]
    for positions, how in _combinations(table[:, others], sample.targets, schema):
        columns = tuple(dict.fromkeys(names[others[i]] for i in positions))
        if len(columns) + len(leaking) < len(schema.used):
            return (*leaks, Leak(columns, f"{how} {_joined(columns)}"))
    return tuple(leaks)


def _single_columns(
    table: Floats, targets: NDArray[Any], half: NDArray[np.bool_], schema: Schema
) -> list[int]:
    """Find the columns by which half of the rows predict the other half almost exactly."""
    if schema.target.task == "regression":
        ranks = _ranks(targets)
        if not (variance := ranks.var()):
            return []
        left = [np.mean((_looked_up(each, ranks, half) - ranks) ** 2) for each in table.T]
        return [i for i, loss in enumerate(left) if loss <= _LEFT_OF_VARIANCE * variance]
    guessed_wrong = len(targets) - np.bincount(targets).max()
    if guessed_wrong < _FEWEST_GUESSED_WRONG:
        return []
    wrong = np.array([np.sum(_looked_up(each, targets, half) != targets) for each in table.T])
    # A cut between two halves of the rows can misplace a row or two.
    exact = wrong <= max(_LEFT_OF_MISTAKES * guessed_wrong, min(2, guessed_wrong // 15))
    if exact.any() or np.count_nonzero(wrong < _LEFT_BY_WEAK_COLUMN * guessed_wrong) != 1:
        return np.flatnonzero(exact).tolist()
    best = int(wrong.argmin())
    is_like_target = len(np.unique(table[:, best])) <= len(schema.target.classes) + 1
    return [best] if is_like_target and wrong[best] <= _LEFT_BY_NOISY_COPY * guessed_wrong else []


def _looked_up(column: Floats, targets: NDArray[Any], half: NDArray[np.bool_]) -> NDArray[Any]:
    """Answer each row by the nearest value in the other half. A missing cell is a value too."""
    ranks, answers = _ranks(column), np.empty_like(targets)
    for known, asked in ((half, ~half), (~half, half)):
        values, which = np.unique(ranks[known], return_inverse=True)
        usual = _usual(which, targets[known])
        answers[asked] = usual[np.searchsorted((values[1:] + values[:-1]) / 2, ranks[asked])]
    return answers


def _usual(which: NDArray[np.intp], targets: NDArray[Any]) -> NDArray[Any]:
    """Give the mean value, or the commonest class, for each number in `which`."""
    if targets.dtype.kind == "f":
        return np.bincount(which, targets) / np.bincount(which)
    n_classes = targets.max() + 1
    pairs, counts = np.unique(which * n_classes + targets, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    return pairs[np.unique(pairs // n_classes, return_index=True)[1]] % n_classes


def _ranks(values: NDArray[Any]) -> Floats:
    _, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[which]


def _combinations(
    numbers: Floats, targets: NDArray[Any], schema: Schema
) -> Iterator[tuple[Sequence[int], str]]:
    classes = schema.target.classes
    if len(classes) == 2:
        if pair := compared_pair(numbers, targets == 1, _LEFT_OF_MISTAKES):
            yield pair, "follows from comparing"
        return
    try:
        values = np.array(classes, np.float64)[targets] if classes else targets
    except ValueError:  # The classes are words.
        return
    if terms := linear_terms(numbers, values):
        yield terms, "is a weighted sum of"
    with np.errstate(divide="ignore", invalid="ignore"):
        logarithms, log_values = np.log(np.abs(numbers)), np.log(np.abs(values))
    if terms := linear_terms(logarithms, log_values):
        yield terms, "is a product or ratio of"


def _joined(names: Sequence[str]) -> str:
    *first, last = map(repr, names)
    return f"{', '.join(first)} and {last}" if first else last
