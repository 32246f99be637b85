"""Calculators. Give two of the rows, the margin and the probability, and get the third."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from vicinal import theory
from vicinal.base.checks import check_probability, check_share, whole
from vicinal.base.errors import InputError
from vicinal.theory.holdout import MOST_TEST_ROWS, allowed_errors
from vicinal.theory.vc import GrowthBound, dimension_of, growth_name

Unknown = Literal["n", "epsilon", "delta"]
Method = Literal["clopper-pearson", "kl"]

USUAL_ROWS, USUAL_DELTA, USUAL_ERROR_RATE = 1000, 0.05, 0.1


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

    method: Method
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
    unknown, n, epsilon, delta = _posed(n, epsilon, delta)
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
    unknown, n, epsilon, delta = _posed(n, epsilon, delta)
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
    method: Method = "clopper-pearson",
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
    if method not in get_args(Method):
        raise InputError(f"The method must be clopper-pearson or kl, not {method!r}.")
    rate = _observed_rate(n, errors, error_rate)
    unknown, n, epsilon, delta = _posed(n, epsilon, delta)
    exact, bound, logarithm = method != "kl", min(1.0, rate + epsilon), math.log(delta)
    if unknown == "n":
        size = theory.clopper_pearson_sample_size if exact else theory.kl_sample_size
        n = size(rate, bound, delta)
    errors = allowed_errors(rate, whole("n", n, 1, MOST_TEST_ROWS)) if exact else None
    if unknown == "epsilon":
        bound = _upper(errors, rate, n, delta)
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


def _upper(errors: int | None, rate: float, n: int, delta: float) -> float:
    if errors is None:
        return theory.kl_upper(rate, n, delta)
    return theory.clopper_pearson_upper(errors, n, delta)


def _observed_rate(n: int | None, errors: int | None, error_rate: float | None) -> float:
    if errors is None:
        return check_share("The error rate", USUAL_ERROR_RATE if error_rate is None else error_rate)
    if error_rate is not None:
        raise InputError("Both --errors and --error-rate were given. Give only one.")
    if n is None:
        raise InputError(
            "--errors counts the mistakes on some rows, so give --rows too. To solve for the rows, "
            "give the share of mistakes as --error-rate."
        )
    n = whole("The number of rows", n)
    return whole("The number of errors", errors, 0, n) / n


def _posed(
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
