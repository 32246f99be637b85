"""The Hoeffding, VC and hold-out bounds, solved for the rows, the margin or the probability.

The text rounds what was solved for upward, so that it stays true.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from vicinal import theory
from vicinal.base.checks import check_probability, check_share, whole
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, option, quantity
from vicinal.experiments.display import text_lines
from vicinal.experiments.magnitudes import count_text, power_of_ten
from vicinal.render.text import Line
from vicinal.theory.bounds.holdout import MOST_TEST_ROWS, allowed_errors
from vicinal.theory.bounds.vc import GrowthBound, dimension_of, growth_name

Unknown = Literal["n", "epsilon", "delta"]
HoldoutMethod = Literal["clopper-pearson", "kl"]

USUAL_ROWS, USUAL_DELTA, USUAL_ERROR_RATE = 1000, 0.05, 0.1
_METHODS = {"clopper-pearson": "Clopper-Pearson", "kl": "KL", "hoeffding": "Hoeffding"}


@dataclass(frozen=True)
class Solution:
    """With `n` rows, the margin `epsilon` is exceeded with a chance of at most `delta`.

    Attributes
    ----------
    solved_for : {"n", "epsilon", "delta"}
    n : int
    epsilon : float
    delta : float
        At most 1, and never 0 through underflow.
    log10_delta : float
        The logarithm of the formula's value, however small or large that is.
    vacuous : bool
        Whether the statement says nothing, since errors and chances are at most 1 anyway.
    """

    solved_for: Unknown
    n: int
    epsilon: float
    delta: float
    log10_delta: float
    vacuous: bool


@dataclass(frozen=True)
class HoeffdingSolution(Solution):
    """A `Solution` that covers this many `hypotheses` at once, on one or two `sides`."""

    hypotheses: int
    sides: int


@dataclass(frozen=True)
class VCSolution(Solution):
    """A `Solution` that covers a whole class. `growth` names what stood for its growth function."""

    hypothesis_class: str | None
    vc_dimension: float | None
    growth: str


@dataclass(frozen=True)
class HoldoutSolution(Solution):
    """A `Solution` for a frozen model, whose `bound` is `epsilon` above its `error_rate`.

    `errors` is the number of mistakes, for Clopper-Pearson. `lower` bounds the true rate from
    below with a risk `delta` of its own. `others` holds the looser methods' upper bounds.
    """

    method: HoldoutMethod
    error_rate: float
    errors: int | None
    bound: float
    lower: float | None
    others: dict[str, float]


def solve_hoeffding(
    n: int | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    *,
    hypotheses: int = 1,
    sides: int = 2,
) -> HoeffdingSolution:
    """Solve Hoeffding's inequality for whichever of `n`, `epsilon` and `delta` is left out.

    Parameters
    ----------
    n, epsilon, delta : optional
        The rows, the margin, and the chance that it is exceeded. With fewer than two of them,
        `delta` is 0.05, and then `n` is 1,000.
    hypotheses, sides
        As for `vicinal.theory.hoeffding_probability`.

    Returns
    -------
    HoeffdingSolution

    Examples
    --------
    >>> solve_hoeffding(epsilon=0.05, delta=0.05, hypotheses=100).n
    1659
    """
    unknown, n, epsilon, delta = _unknown_and_givens(n, epsilon, delta)
    logarithm = math.log(delta)
    if unknown == "n":
        n = theory.hoeffding_sample_size(epsilon, delta, hypotheses, sides=sides)
    elif unknown == "epsilon":
        epsilon = theory.hoeffding_epsilon(n, delta, hypotheses, sides=sides)
    else:
        delta, logarithm = (
            theory.hoeffding_probability(n, epsilon, hypotheses, sides=sides, log=log)
            for log in (False, True)
        )
    shared = unknown, n, epsilon, delta, logarithm / math.log(10), max(epsilon, delta) >= 1
    return HoeffdingSolution(*shared, int(hypotheses), int(sides))


def solve_vc(
    vc_dimension: float | theory.HypothesisClass = 3,
    n: int | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    *,
    growth: GrowthBound | None = None,
) -> VCSolution:
    """Solve the VC inequality for whichever of `n`, `epsilon` and `delta` is left out.

    Parameters
    ----------
    vc_dimension, growth
        As for `vicinal.theory.vc_probability`.
    n, epsilon, delta : optional
        As for `solve_hoeffding`.

    Returns
    -------
    VCSolution

    Examples
    --------
    >>> solution = solve_vc(3, epsilon=0.1, delta=0.1)
    >>> solution.n, solution.growth
    (27735, "Sauer's sum")
    """
    unknown, n, epsilon, delta = _unknown_and_givens(n, epsilon, delta)
    logarithm = math.log(delta)
    if unknown == "n":
        n = theory.vc_sample_size(vc_dimension, epsilon, delta, growth=growth)
    elif unknown == "epsilon":
        epsilon = theory.vc_epsilon(n, vc_dimension, delta, growth=growth)
    else:
        delta, logarithm = (
            theory.vc_probability(n, vc_dimension, epsilon, growth=growth, log=log)
            for log in (False, True)
        )
    shared = unknown, n, epsilon, delta, logarithm / math.log(10), max(epsilon, delta) >= 1
    used = growth_name(n, vc_dimension, growth)
    if isinstance(vc_dimension, theory.HypothesisClass):
        return VCSolution(*shared, vc_dimension.name, vc_dimension.vc_dimension, used)
    return VCSolution(*shared, None, dimension_of(vc_dimension), used)


def solve_holdout(
    n: int | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    *,
    errors: int | None = None,
    error_rate: float | None = None,
    method: HoldoutMethod = "clopper-pearson",
) -> HoldoutSolution:
    """Solve a frozen model's test bound for whichever of `n`, `epsilon` and `delta` is left out.

    Parameters
    ----------
    n, epsilon, delta : optional
        As for `solve_hoeffding`. The margin is from the observed rate up to the bound.
    errors : int, optional
        The number of mistakes on the `n` test rows.
    error_rate : float, optional
        Or their share, by default 0.1. Clopper-Pearson rounds it up to whole mistakes.
    method : {"clopper-pearson", "kl"}, default="clopper-pearson"
        KL is looser, but holds for the mean of any loss between 0 and 1.

    Returns
    -------
    HoldoutSolution

    Examples
    --------
    >>> round(solve_holdout(100, errors=10).bound, 4)
    0.1637
    >>> solve_holdout(epsilon=0.02, error_rate=0.1).n
    750
    """
    if method not in get_args(HoldoutMethod):
        raise InputError(f"The method must be clopper-pearson or kl, not {method!r}.")
    rate = _observed_rate(n, errors, error_rate)
    unknown, n, epsilon, delta = _unknown_and_givens(n, epsilon, delta)
    exact, bound, logarithm = method != "kl", min(1.0, rate + epsilon), math.log(delta)
    if unknown == "n":
        size = theory.clopper_pearson_sample_size if exact else theory.kl_sample_size
        n = size(rate, bound, delta)
    errors = allowed_errors(rate, whole("n", n, 1, MOST_TEST_ROWS)) if exact else None
    if unknown == "epsilon":
        if errors is None:
            bound = theory.kl_upper(rate, n, delta)
        else:
            bound = theory.clopper_pearson_upper(errors, n, delta)
        # Round the margin up, so that adding it to the rate reaches the bound.
        epsilon = (
            bound - rate if rate + (bound - rate) >= bound else math.nextafter(bound - rate, 1)
        )
    elif unknown == "delta":
        delta, logarithm = (
            theory.kl_probability(rate, n, bound, log=log)
            if errors is None
            else theory.clopper_pearson_probability(errors, n, bound, log=log)
            for log in (False, True)
        )
    lower, others = None, {}
    if unknown == "epsilon":
        observed = rate if errors is None else errors / n
        if errors is not None:
            lower = theory.clopper_pearson_lower(errors, n, delta)
            others["kl"] = theory.kl_upper(observed, n, delta)
        others["hoeffding"] = theory.hoeffding_upper(observed, n, delta)
    shared = unknown, n, epsilon, delta, logarithm / math.log(10), max(bound, delta) >= 1
    return HoldoutSolution(*shared, method, rate, errors, bound, lower, others)


def _observed_rate(n: int | None, errors: int | None, error_rate: float | None) -> float:
    if errors is None:
        return check_share("The error rate", USUAL_ERROR_RATE if error_rate is None else error_rate)
    if error_rate is not None:
        raise InputError(
            f"Both {option('errors')} and {option('error_rate')} were given. Give only one."
        )
    if n is None:
        raise InputError(
            f"{option('errors')} counts the mistakes on some rows, so give {option('n')} too. To "
            f"solve for the rows, give the share of mistakes as {option('error_rate')}."
        )
    n = whole("The number of rows", n)
    return whole("The number of errors", errors, 0, n) / n


def _unknown_and_givens(
    n: int | None, epsilon: float | None, delta: float | None
) -> tuple[Unknown, int, float, float]:
    """Name the unknown, and check the other two. The unknown's own value is a placeholder."""
    if n is not None and epsilon is not None and delta is not None:
        raise InputError(
            "The rows, epsilon and delta were all given, which leaves nothing to solve for. "
            "Give two of them."
        )
    return (
        "epsilon" if epsilon is None else "n" if n is None else "delta",
        USUAL_ROWS if n is None else whole("The number of rows", n),
        1.0 if epsilon is None else check_probability("epsilon", epsilon),
        USUAL_DELTA if delta is None else check_probability("delta", delta),
    )


@text_lines.register
def _hoeffding_lines(record: HoeffdingSolution) -> list[Line]:
    one, two_sided = record.hypotheses == 1, record.sides == 2
    gap = "|E_in - E_out|" if two_sided else "E_out - E_in"
    factors = "2 " * two_sided + "M " * (not one)
    count = count_text(record.hypotheses)
    formula = f"P({gap} > epsilon{'' if one else ' for some h'}) <= {factors}exp(-2 epsilon^2 N)"
    subject = "the sample error" if one else f"the sample error of any of the {count} hypotheses"
    verb = "misses its true error" if two_sided else "is below its true error"
    return [
        ("Hoeffding", formula),
        *_answer_lines(record, f"{subject} {verb}"),
        (
            "Assumes",
            f"The {'hypothesis was' if one else 'hypotheses were'} fixed before the rows were "
            "drawn, the rows are independent, and the loss lies between 0 and 1.",
        ),
    ]


@text_lines.register
def _vc_lines(record: VCSolution) -> list[Line]:
    d = record.vc_dimension
    dimension = "unknown" if d is None else "infinite" if d == math.inf else f"{d:,}"
    return [
        ("VC bound", "P(|E_in - E_out| > epsilon for some h) <= 4 m(2N) exp(-epsilon^2 N / 8)"),
        ("Class", f"{record.hypothesis_class or 'any class'} (VC dimension {dimension})"),
        ("Growth", f"m is {record.growth}."),
        *_answer_lines(
            record, "the sample error of any hypothesis in the class misses its true error"
        ),
        ("Assumes", "The class was fixed before the rows were drawn, and they are independent."),
    ]


@text_lines.register
def _holdout_lines(record: HoldoutSolution) -> Iterator[Line]:
    rows, rate = counted(record.n, "test row"), quantity(record.error_rate)
    if record.errors is None:
        yield "KL", f"A mean loss of {rate} on {rows}"
        what, losses = "expected loss", " The loss lies between 0 and 1."
    else:
        whole = math.isclose(record.errors, record.error_rate * record.n)
        share = f"a rate of {rate}" + ("" if whole else ", rounded up to whole errors")
        yield (
            "Binomial",
            f"Clopper-Pearson, for {counted(record.errors, 'error')} on {rows} ({share})",
        )
        what, losses = "true error rate", ""
    yield _solved_line(record)
    # Drop the float noise in a sum of two given numbers, such as 0.1 + 0.02, before rounding up.
    solved = record.solved_for == "epsilon"
    bound = quantity(record.bound if solved else float(f"{record.bound:.15g}"), upward=True)
    if record.vacuous:
        yield _vacuous_line(record)
    else:
        yield (
            "Guarantee",
            f"The {what} is at most {bound}, except with a chance of {_delta_text(record)}.",
        )
    if record.lower:
        lowest = quantity(-record.lower, upward=True).removeprefix("-")
        yield "", f"The rate is at least {lowest}, except with a separate chance of {record.delta}."
    if record.others:
        others = (
            f"{_METHODS[name]} {quantity(v, upward=True)}" for name, v in record.others.items()
        )
        yield "Compare", f"Other upper bounds: {', '.join(others)}."
    yield "Assumes", f"The model was frozen before the test, and the rows are independent.{losses}"


def _answer_lines(record: Solution, event: str) -> Iterator[Line]:
    yield _solved_line(record)
    if record.vacuous:
        yield _vacuous_line(record)
    else:
        yield (
            "Guarantee",
            f"On {counted(record.n, 'row')}, the chance that {event} by more than "
            f"{_epsilon_text(record)} is at most {_delta_text(record)}.",
        )


def _solved_line(record: Solution) -> Line:
    values = {
        "n": f"N = {record.n:,}",
        "epsilon": f"epsilon = {_epsilon_text(record)}",
        "delta": f"delta = {_delta_text(record)}",
    }
    answer = values.pop(record.solved_for)
    fewest = ", the fewest rows that suffice" if record.solved_for == "n" else ","
    return "Solved", f"{answer}{fewest} for {' and '.join(values.values())}"


def _vacuous_line(record: Solution) -> Line:
    what = "chance" if record.delta >= 1 else "error"
    return "Vacuous", f"The bound is vacuous: it says nothing, since no {what} is above 1."


def _epsilon_text(record: Solution) -> str:
    solved = record.solved_for == "epsilon"
    return quantity(record.epsilon, upward=True) if solved else str(record.epsilon)


def _delta_text(record: Solution) -> str:
    return power_of_ten(record.log10_delta) if record.solved_for == "delta" else str(record.delta)
