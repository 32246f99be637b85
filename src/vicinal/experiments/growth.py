"""Growth functions, beside 2^N and Sauer's bound."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from vicinal.base.checks import checked_points
from vicinal.base.errors import InputError
from vicinal.experiments.class_inputs import usual_classes
from vicinal.theory import HypothesisClass, log_sauer_bound, sauer_bound

# Python prints no integer of over 4,300 digits.
COUNTED_DIGITS = 4000
_MOST_SIZES = 50


@dataclass(frozen=True)
class Count:
    """A count's logarithm to base 10, and the count itself unless it has over 4,000 digits."""

    value: int | None
    log10: float

    @classmethod
    def of(cls, log: float, exact: Callable[[], int]) -> "Count":
        log10 = log / math.log(10)
        return cls(exact() if log10 < COUNTED_DIGITS else None, log10)


@dataclass(frozen=True)
class GrowthCurve:
    """One class at each size. `growth` is an upper bound where it is not `exact`."""

    name: str
    vc_dimension: float | None
    shatters_any_number: bool
    break_point: int | None
    growth: list[Count]
    exact: list[bool]
    sauer: list[Count] | None


@dataclass(frozen=True)
class GrowthCurves:
    sizes: list[int]
    labelings: list[Count]
    classes: list[GrowthCurve]


def growth_curves(
    classes: HypothesisClass | Sequence[HypothesisClass] | None = None, n: int = 12
) -> GrowthCurves:
    """Set growth functions beside 2^N and Sauer's bound, from 1 to `n` points.

    Parameters
    ----------
    classes : HypothesisClass or sequence of them, optional
        By default both kinds of rays, intervals, half-planes, rectangles and convex sets.
    n : int, default=12
        The most points. Above 50, the sizes are spaced by a constant factor.

    Returns
    -------
    GrowthCurves

    Examples
    --------
    >>> from vicinal.theory import HalfSpaces
    >>> [count.value for count in growth_curves(HalfSpaces(2), 5).classes[0].growth]
    [2, 4, 8, 14, 22]
    """
    n = checked_points(n, 1)
    classes = usual_classes() if classes is None else classes
    chosen = list(classes) if isinstance(classes, Sequence) else [classes]
    if not chosen or not all(isinstance(each, HypothesisClass) for each in chosen):
        raise InputError("Give one or more hypothesis classes, such as theory.Intervals().")
    spaced = {min(n, round(n ** (i / _MOST_SIZES))) for i in range(_MOST_SIZES)} | {n}
    sizes = sorted(spaced if n > _MOST_SIZES else range(1, n + 1))
    return GrowthCurves(sizes, list(map(labelings, sizes)), [_curve(c, sizes) for c in chosen])


def labelings(n: int) -> Count:
    return Count.of(n * math.log(2), lambda: 1 << n)


def sauer_count(n: int, break_point: int) -> Count:
    return Count.of(log_sauer_bound(n, break_point), lambda: sauer_bound(n, break_point))


def _curve(hypotheses: HypothesisClass, sizes: list[int]) -> GrowthCurve:
    k = hypotheses.break_point
    return GrowthCurve(
        hypotheses.name,
        hypotheses.vc_dimension,
        hypotheses.vc_dimension == math.inf,
        k,
        [Count.of(hypotheses.log_growth(n), partial(hypotheses.growth, n)) for n in sizes],
        list(map(hypotheses.growth_is_exact, sizes)),
        None if k is None else [sauer_count(n, k) for n in sizes],
    )
