"""The Hoeffding, VC and hold-out bounds, solved for the rows, the margin or the probability.

The text rounds what was solved for upward, so that it stays true.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from vicinal import theory
from vicinal.base.checks import check_probability, check_share, whole
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, option, quantity
from vicinal.experiments.wording import at_least, count_text, power_of_ten, text_lines
from vicinal.render.text import Line
from vicinal.theory.bounds.holdout import MOST_TEST_ROWS, allowed_errors
from vicinal.theory.bounds.uniform import GrowthBound, dimension_of, growth_name

Unknown = Literal["n", "epsilon", "delta"]
HoldoutMethod = Literal["clopper-pearson", "kl"]

USUAL_ROWS, USUAL_DELTA, USUAL_ERROR_RATE = 1000, 0.05, 0.1
_METHODS = {"kl": "KL", "hoeffding": "Hoeffding"}


@dataclass(frozen=True)
class Solution:
    """With `n` rows, the margin `epsilon` is exceeded with a probability of at most `delta`.

    `solved_for` names the one of those three that was left out. `delta` is at most 1 and never
    underflows to 0, and `log10_delta` is the logarithm of the formula's value at any magnitude.
    The statement is `vacuous` if the margin, bound or probability reaches 1.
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
    """A `Solution` that covers a whole class. `growth` names the growth function that was used."""

    hypothesis_class: str | None
    vc_dimension: float | None
    growth: str


@dataclass(frozen=True)
class HoldoutSolution(Solution):
    """A `Solution` for a fixed model, whose `bound` is `epsilon` above its `error_rate`.

    `errors` is the number of test errors, for Clopper-Pearson. Where the margin was solved for,
    `lower` bounds the true rate from below with a failure probability `delta` of its own, and
    `others` holds the looser methods' upper bounds.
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

    With fewer than two of them, `delta` is 0.05 and then `n` is 1,000. The arguments are those of
    `theory.hoeffding_probability` and `theory.hoeffding_epsilon`.

    >>> solve_hoeffding(epsilon=0.05, delta=0.05, hypotheses=100).n
    1659
    """
    formulas = theory.hoeffding_sample_size, theory.hoeffding_epsilon, theory.hoeffding_probability
    shared = _solved(n, epsilon, delta, formulas, hypotheses=hypotheses, sides=sides)
    return HoeffdingSolution(*shared, int(hypotheses), int(sides))


def solve_vc(
    vc_dimension: float | theory.HypothesisClass = 3,
    n: int | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    *,
    growth: GrowthBound | None = None,
) -> VCSolution:
    """Solve the VC inequality of `theory.vc_probability`, as `solve_hoeffding` does Hoeffding's.

    >>> solution = solve_vc(3, epsilon=0.1, delta=0.1)
    >>> solution.n, solution.growth
    (27735, "Sauer's sum")
    """
    formulas = theory.vc_sample_size, theory.vc_epsilon, theory.vc_probability
    shared = _solved(n, epsilon, delta, formulas, vc_dimension=vc_dimension, growth=growth)
    used = growth_name(shared[1], vc_dimension, growth)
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
    """Solve the hold-out bound for whichever of `n`, `epsilon` and `delta` is left out.

    Parameters
    ----------
    n, epsilon, delta : optional
        As for `solve_hoeffding`. The margin is from the observed rate up to the bound.
    errors : int, optional
        The number of errors on the `n` test rows.
    error_rate : float, default=0.1
        Their share, instead of `errors`. Clopper-Pearson rounds it up to a whole number of errors.
    method : {"clopper-pearson", "kl"}, default="clopper-pearson"
        KL is looser, but holds for the mean of any loss between 0 and 1.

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
    seen = rate if errors is None else errors
    upper: Callable[..., float] = theory.clopper_pearson_upper if exact else theory.kl_upper
    tail: Callable[..., float] = (
        theory.clopper_pearson_probability if exact else theory.kl_probability
    )
    lower, others = None, {}
    if unknown == "delta":
        delta, logarithm = tail(seen, n, bound), tail(seen, n, bound, log=True)
    elif unknown == "epsilon":
        bound = upper(seen, n, delta)
        epsilon, observed = bound - rate, rate if errors is None else errors / n
        if rate + epsilon < bound:  # Round up, so that the rate plus the margin reaches the bound.
            epsilon = math.nextafter(epsilon, 1)
        if errors is not None:
            lower = theory.clopper_pearson_lower(errors, n, delta)
            others["kl"] = theory.kl_upper(observed, n, delta)
        others["hoeffding"] = theory.hoeffding_upper(observed, n, delta)
    shared = unknown, n, epsilon, delta, logarithm / math.log(10), max(bound, delta) >= 1
    return HoldoutSolution(*shared, method, rate, errors, bound, lower, others)


def _solved(
    n: int | None,
    epsilon: float | None,
    delta: float | None,
    formulas: Sequence[Callable[..., Any]],
    **settings: Any,
) -> tuple[Unknown, int, float, float, float, bool]:
    """The fields of a `Solution`, from the formulas for the rows, margin and probability."""
    sample_size, margin, probability = formulas
    unknown, rows, gap, risk = _unknown_and_givens(n, epsilon, delta)
    logarithm = math.log(risk)
    if unknown == "n":
        rows = sample_size(epsilon=gap, delta=risk, **settings)
    elif unknown == "epsilon":
        gap = margin(rows, delta=risk, **settings)
    else:
        risk = probability(rows, epsilon=gap, **settings)
        logarithm = probability(rows, epsilon=gap, log=True, **settings)
    return unknown, rows, gap, risk, logarithm / math.log(10), max(gap, risk) >= 1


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
def _hoeffding_lines(record: HoeffdingSolution) -> Iterator[Line]:
    one, two_sided = record.hypotheses == 1, record.sides == 2
    gap = "|E_in - E_out|" if two_sided else "E_out - E_in"
    factors = "2 " * two_sided + "M " * (not one)
    whose = "" if one else f" of any of the {count_text(record.hypotheses)} hypotheses"
    event = f"{gap} > epsilon{'' if one else ' for some h'}"
    yield "Hoeffding", f"P({event}) <= {factors}exp(-2 epsilon^2 N)"
    yield from _gap_lines(record, f"{whose} {'differs from' if two_sided else 'is below'}")
    yield (
        "Assumes",
        f"The {'hypothesis was' if one else 'hypotheses were'} fixed before the rows were drawn, "
        "the rows are independent, and the loss lies between 0 and 1.",
    )


@text_lines.register
def _vc_lines(record: VCSolution) -> Iterator[Line]:
    d = record.vc_dimension
    dimension = "unknown" if d is None else "infinite" if d == math.inf else f"{d:,}"
    yield "VC bound", "P(|E_in - E_out| > epsilon for some h) <= 4 m(2N) exp(-epsilon^2 N / 8)"
    yield "Class", f"{record.hypothesis_class or 'any class'} (VC dimension {dimension})"
    yield "Growth", f"m is {record.growth}."
    yield from _gap_lines(record, " of any hypothesis in the class differs from")
    yield "Assumes", "The class was fixed before the rows were drawn, and they are independent."


@text_lines.register
def _holdout_lines(record: HoldoutSolution) -> Iterator[Line]:
    rows, rate = counted(record.n, "test row"), quantity(record.error_rate)
    if record.errors is None:
        yield "KL", f"A mean loss of {rate} on {rows}"
        what, losses = "expected loss", " The loss lies between 0 and 1."
    else:
        whole = math.isclose(record.errors, record.error_rate * record.n)
        share = f"a rate of {rate}" + ("" if whole else ", rounded up to whole errors")
        errors, what, losses = counted(record.errors, "error"), "true error rate", ""
        yield "Binomial", f"Clopper-Pearson, for {errors} on {rows} ({share})"
    # Drop the float noise in a sum of two given numbers, such as 0.1 + 0.02, before rounding up.
    solved = record.solved_for == "epsilon"
    bound = quantity(record.bound if solved else float(f"{record.bound:.15g}"), upward=True)
    claim = f"The {what} is at most {bound}, except with probability {_delta_text(record)}."
    yield from _answer_lines(record, claim)
    if record.lower:
        lowest = at_least(record.lower)
        yield "", f"Separately, it is at least {lowest}, except with probability {record.delta}."
    others = [f"{_METHODS[name]} {quantity(v, upward=True)}" for name, v in record.others.items()]
    if others:
        yield "Compare", f"Other upper bounds: {', '.join(others)}."
    yield "Assumes", f"The model was fixed before the test, and the rows are independent.{losses}"


def _gap_lines(record: Solution, event: str) -> Iterator[Line]:
    return _answer_lines(
        record,
        f"On {counted(record.n, 'row')}, the probability that the sample error{event} its true "
        f"error by more than {_epsilon_text(record)} is at most {_delta_text(record)}.",
    )


def _answer_lines(record: Solution, claim: str) -> Iterator[Line]:
    values = {
        "n": f"N = {record.n:,}",
        "epsilon": f"epsilon = {_epsilon_text(record)}",
        "delta": f"delta = {_delta_text(record)}",
    }
    answer = values.pop(record.solved_for)
    fewest = ", the fewest rows that suffice" if record.solved_for == "n" else ","
    yield "Solved", f"{answer}{fewest} for {' and '.join(values.values())}"
    if record.vacuous:
        what = "probability" if record.delta >= 1 else "error"
        yield "Vacuous", f"The bound is vacuous: it says nothing, since no {what} is above 1."
    else:
        yield "Guarantee", claim


def _epsilon_text(record: Solution) -> str:
    solved = record.solved_for == "epsilon"
    return quantity(record.epsilon, upward=True) if solved else str(record.epsilon)


def _delta_text(record: Solution) -> str:
    return power_of_ten(record.log10_delta) if record.solved_for == "delta" else str(record.delta)
