"""The nearest-neighbor theorems, evaluated on constants that the user supplies."""

import math
from dataclasses import dataclass

from vicinal import theory
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, quantity
from vicinal.experiments.wording import (
    COUNTED_DIGITS,
    Count,
    at_least,
    at_most,
    count_text,
    text_lines,
)
from vicinal.render.text import Line
from vicinal.theory.bounds.nearest import DistanceForm, log10_grid_points
from vicinal.theory.bounds.solving import checked_row_count
from vicinal.theory.classes.points import checked_dimension

_FORMULAS = {
    "floor": "2 sqrt(d) / floor(t)",
    "root": "2 sqrt(d) / t",
    "grid": "the best whole number of slices",
    "line": "2 / (m + 1)",
}


@dataclass(frozen=True)
class OneNNBounds:
    """The result of `one_nn_bounds`: its arguments, and the formulas of `theory` evaluated on them.

    `distance_bounds` has each form of `nn_distance_bound` that applies, and `vacuous` names the
    bounds that say nothing. `sample_size` and `curse_threshold` are None above 4,000 digits, where
    only their logarithms are given. The threshold needs a Lipschitz constant of at least 1.
    """

    bayes_error: float
    lipschitz: float
    dimension: int
    rows: int
    epsilon: float
    distance_bounds: dict[str, float]
    risk_bound: float
    sharp_risk_bound: float
    vacuous: tuple[str, ...]
    sample_size: int | None
    log10_sample_size: float
    curse_threshold: int | None
    log10_curse_threshold: float | None


@dataclass(frozen=True)
class CoverHart:
    """If the error that is named in `given` is `value`, the other lies from `lower` to `upper`."""

    n_classes: int
    given: str
    value: float
    lower: float
    upper: float


def one_nn_bounds(
    bayes_error: float = 0.05,
    lipschitz: float = 1,
    dimension: int = 2,
    rows: int = 10_000,
    epsilon: float = 0.1,
) -> OneNNBounds:
    """Evaluate the bounds on 1-NN's distance and risk, and the rows that are enough or too few.

    The arguments are those of `theory.one_nn_risk_bound` and `theory.one_nn_sample_size`.

    >>> one_nn_bounds(dimension=10, rows=1_000_000).vacuous
    ('risk_bound', 'sharp_risk_bound')
    """
    d, n = checked_dimension(dimension), checked_row_count(rows)
    plain = theory.one_nn_risk_bound(bayes_error, lipschitz, d, n)
    sharp = theory.one_nn_risk_bound(bayes_error, lipschitz, d, n, sharp=True)
    forms: tuple[DistanceForm, ...] = ("floor", "root", "grid", "line")
    distances = {str(form): theory.nn_distance_bound(d, n, form) for form in forms[: 3 + (d == 1)]}
    vacuous = {form: bound >= math.sqrt(d) for form, bound in distances.items()}
    vacuous |= {"risk_bound": plain >= 1, "sharp_risk_bound": sharp >= 1}
    log_size, log_threshold = theory.one_nn_log10_sample_size(lipschitz, d, epsilon), None
    size = threshold = None
    if log_size < COUNTED_DIGITS:
        size = theory.one_nn_sample_size(lipschitz, d, epsilon)
    if lipschitz >= 1:
        log_threshold = log10_grid_points(lipschitz, d) - math.log10(2)
        if log_threshold < COUNTED_DIGITS:
            threshold = theory.curse_sample_threshold(lipschitz, d)
    return OneNNBounds(
        bayes_error=float(bayes_error),
        lipschitz=float(lipschitz),
        dimension=d,
        rows=n,
        epsilon=float(epsilon),
        distance_bounds=distances,
        risk_bound=plain,
        sharp_risk_bound=sharp,
        vacuous=tuple(name for name, says_nothing in vacuous.items() if says_nothing),
        sample_size=size,
        log10_sample_size=log_size if size is None else math.log10(size),
        curse_threshold=threshold,
        log10_curse_threshold=log_threshold if threshold is None else math.log10(threshold),
    )


def cover_hart(
    *, bayes_error: float | None = None, nn_error: float | None = None, n_classes: int = 2
) -> CoverHart:
    """Bound 1-NN's error with unlimited rows, `nn_error`, by the `bayes_error`, or the reverse.

    Give exactly one of the two. The formula is that of `theory.cover_hart_upper`.

    >>> cover_hart(bayes_error=0.25).upper
    0.375
    """
    if bayes_error is not None and nn_error is None:
        upper = theory.cover_hart_upper(bayes_error, n_classes)
        best = float(bayes_error)
        return CoverHart(int(n_classes), "bayes_error", best, min(best, upper), upper)
    if nn_error is None or bayes_error is not None:
        raise InputError("Give either the Bayes error or 1-NN's error, and the other is bounded.")
    lower, guessing = theory.cover_hart_lower(nn_error, n_classes), 1 - 1 / n_classes
    if nn_error > guessing + 1e-12:
        raise InputError(
            f"With {n_classes} classes and unlimited rows, 1-NN errs at most {guessing:.4g} of "
            f"the time, not {nn_error}. Check the number of classes."
        )
    return CoverHart(int(n_classes), "nn_error", float(nn_error), lower, float(nn_error))


@text_lines.register
def _one_nn_lines(record: OneNNBounds) -> list[Line]:
    diameter = math.sqrt(record.dimension)
    distances = (
        f"{at_most(bound, diameter)} by {_FORMULAS[form]}"
        for form, bound in record.distance_bounds.items()
    )
    enough = _rows_text(record.sample_size, record.log10_sample_size)
    found = [
        (
            "Textbook",
            f"For m = {_rows_text(record.rows, math.log10(record.rows))} in the unit cube of d = "
            f"{counted(record.dimension, 'dimension')}, two classes, a Bayes error of R* = "
            f"{record.bayes_error:g} and a Lipschitz constant of {record.lipschitz:g}:",
        ),
        (
            "Distance",
            f"The mean distance to the nearest row is at most {', or '.join(distances)}. Here t = "
            f"(e m)^(1/(d+1)), and the cube's diameter is {quantity(diameter)}.",
        ),
        (
            "Risk",
            f"1-NN's mean risk is at most {at_most(record.risk_bound, 1)}, or "
            f"{at_most(record.sharp_risk_bound, 1)} with 2 R* (1 - R*) in place of 2 R*.",
        ),
        ("Enough", f"With {enough}, it is at most 2 R* + {record.epsilon:g}. Fewer may suffice."),
    ]
    if record.log10_curse_threshold is not None:
        too_few = _rows_text(record.curse_threshold, record.log10_curse_threshold)
        text = (
            f"With up to {too_few}, every learner has a mean risk of at least 1/4 on some "
            "distribution with this Lipschitz constant and a Bayes error of 0."
        )
        found.append(("Too few", text))
    return found


@text_lines.register
def _cover_hart_lines(record: CoverHart) -> list[Line]:
    given, other = "the Bayes error", "1-NN's error with unlimited rows"
    found = []
    if record.given == "nn_error":
        given, other = other, given
        found = [("Note", "An error measured on finitely many rows gives no such lower bound.")]
    text = (
        f"With {record.n_classes:,} classes, if {given} is {record.value:g}, then {other} lies "
        f"from {at_least(record.lower)} to {at_most(record.upper)} (Cover and Hart)."
    )
    return [("Textbook", text), *found]


def _rows_text(count: int | None, log10: float) -> str:
    return f"{count_text(Count(count, log10))} row{'s' * (count != 1)}"
