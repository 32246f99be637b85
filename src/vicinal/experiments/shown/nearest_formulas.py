"""The nearest-neighbor theorems in words, on the user's constants."""

import math

from vicinal.base.wording import counted, quantity
from vicinal.experiments.growth import Count
from vicinal.experiments.nearest_formulas import CoverHart, OneNNBounds
from vicinal.experiments.shown.exhibit import lines
from vicinal.experiments.shown.magnitudes import count_text
from vicinal.experiments.shown.measured import at_least, at_most
from vicinal.render.lines import Line

_FORMULAS = {
    "floor": "2 sqrt(d) / floor(t)",
    "root": "2 sqrt(d) / t",
    "grid": "the best whole number of slices",
    "line": "2 / (m + 1)",
}


@lines.register
def _one_nn_lines(record: OneNNBounds) -> list[Line]:
    diameter = math.sqrt(record.dimension)
    distances = (
        f"{at_most(bound, diameter)} by {_FORMULAS[form]}"
        for form, bound in record.distance_bounds.items()
    )
    enough = _rows(record.sample_size, record.log10_sample_size)
    found = [
        (
            "Textbook",
            f"For m = {_rows(record.rows, math.log10(record.rows))} in the unit cube of d = "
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
        ("Enough", f"With {enough}, it is at most 2 R* + {record.epsilon:g}. Fewer may do."),
    ]
    if record.log10_curse_threshold is not None:
        too_few = _rows(record.curse_threshold, record.log10_curse_threshold)
        text = (
            f"With up to {too_few}, every learner has a mean risk of at least 1/4 on some "
            "distribution that is this smooth and has a Bayes error of 0."
        )
        found.append(("Too few", text))
    return found


@lines.register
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


def _rows(count: int | None, log10: float) -> str:
    return f"{count_text(Count(count, log10))} row{'s' * (count != 1)}"
