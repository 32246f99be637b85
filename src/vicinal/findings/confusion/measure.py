"""Each class's error, and which classes the model takes for which, on the test rows."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vicinal import theory
from vicinal.base import progress
from vicinal.base.arrays import Array
from vicinal.data.dataset import Label
from vicinal.findings.context import ReportContext

METHOD = """
The counts cover all test rows, including any duplicates, which can make them look too good. The
class that did worst tends to look worse than it is, above all among many small classes.

Each class's bound holds under the same conditions as the model's guarantee. It counts each group
once, so an estimate can lie above its bound. The bounds are not simultaneous: among many classes, a
few are expected to fail. The largest still covers all classes at once, since it fails only if the
bound of the truly worst class does.
"""

# Of the training rows that a class would have if all were equally common.
_RARE = 2 / 3
_OFTEN_MISSED = 1 / 3
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class ClassErrors:
    """Of a class's test `rows`, the model `missed` some, which gives the estimated `error`.

    `bound` holds for this class alone, and not for all at once. `answered` counts the test rows
    that were given this `label`, rightly or not.
    """

    label: Label
    training_rows: int
    rows: int
    missed: int
    error: float | None
    bound: float | None
    answered: int


@dataclass(frozen=True)
class Pair:
    """The number of test `rows` of the class `true` that got the answer `predicted`.

    `true` is None for classes that the model does not know.
    """

    true: Label | None
    predicted: Label
    rows: int


@dataclass(frozen=True)
class Confusion:
    """The model's predictions on all test `rows`, for its `classes` in their order.

    `pairs` are the confusion matrix's cells that are not 0, largest first. `unknown_rows` are of
    classes that the model does not know. If all classes have a bound, `worst_bound` holds for all
    at once. `neglected` lists, worst first, the classes with under two thirds of an even share of
    the training rows that are missed a third of the time or more, and clearly more than the others.
    """

    rows: int
    classes: tuple[ClassErrors, ...] = ()
    pairs: tuple[Pair, ...] = ()
    unknown_rows: int = 0
    worst_bound: float | None = None
    neglected: tuple[Label, ...] = ()
    withheld: Literal["reused"] | None = None


def class_errors(context: ReportContext) -> Confusion | None:
    """None for regression."""
    fitted = context.fitted
    labels, truth = fitted.schema.target.classes, fitted.test.targets
    if fitted.schema.target.task == "regression":
        return None
    if fitted.evaluation.reused:
        return Confusion(len(truth), withheld="reused")
    with progress.task("Counting each class's errors"):
        answers = fitted.test_answers
    # Formats 1 and 2 stored bounds beside the warning that voids them.
    scores = () if fitted.evaluation.guarantee.warnings else fitted.evaluation.classes
    bound_by = {each.label: each.bound for each in scores}
    counts = (
        np.bincount(each[each >= 0], minlength=len(labels)).tolist()
        for each in (fitted.training.targets, truth, truth[truth != answers], answers)
    )
    classes = tuple(
        ClassErrors(label, known, n, missed, missed / n if n else None, bound_by.get(label), given)
        for label, known, n, missed, given in zip(labels, *counts, strict=True)
    )
    bounds = [each.bound for each in classes if each.bound is not None]
    return Confusion(
        len(truth),
        classes,
        _pairs(labels, truth, answers),
        int(np.count_nonzero(truth < 0)),
        max(bounds) if len(bounds) == len(classes) else None,
        _neglected(classes),
    )


def _pairs(labels: tuple[Label, ...], truth: Array, answers: Array) -> tuple[Pair, ...]:
    cells, counts = np.unique(truth.astype(np.int64) * len(labels) + answers, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    columns = (*np.divmod(cells[order], len(labels)), counts[order])
    return tuple(
        Pair(labels[true] if true >= 0 else None, labels[predicted], rows)
        for true, predicted, rows in zip(*(each.tolist() for each in columns), strict=True)
    )


def _neglected(classes: tuple[ClassErrors, ...]) -> tuple[Label, ...]:
    even = np.mean([each.training_rows for each in classes if each.training_rows])
    rows, missed = sum(each.rows for each in classes), sum(each.missed for each in classes)
    rare = [each for each in classes if 0 < each.training_rows < _RARE * even and each.rows]
    found = [
        each
        for each in rare
        if each.missed >= _OFTEN_MISSED * each.rows
        and each.rows < rows
        and theory.clopper_pearson_probability(
            each.rows - each.missed, each.rows, _hit_rate(rows - each.rows, missed - each.missed)
        )
        < _SIGNIFICANCE / len(rare)
    ]
    found.sort(key=lambda each: (-each.missed / each.rows, -each.rows))
    return tuple(each.label for each in found)


def _hit_rate(rows: int, missed: int) -> float:
    """Smoothed, so that a single miss does not stand out beside a few rows without any."""
    return (rows - missed + 1) / (rows + 2)
