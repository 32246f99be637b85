"""A class of your own: a rule, and the values of its parameters to try."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import signature
from itertools import islice
from typing import Any

import numpy as np

from vicinal.base.checks import MOST_POINTS, checked_dimension, whole
from vicinal.base.errors import InputError
from vicinal.theory.classes.base import HypothesisClass
from vicinal.theory.classes.points import PointSet, mask_of
from vicinal.theory.classes.results import Dichotomies, Hypothesis

_MOST_SETTINGS = 1_000_000
_MOST_CALLS = 20_000_000


@dataclass(frozen=True, repr=False, eq=False)
class Setting(Hypothesis):
    """A custom class's rule with one setting of its parameters."""

    owner: "CustomClass"
    values: tuple[Any, ...]

    @property
    def dimension(self) -> int:
        return self.owner.dimension

    def _label(self, points: PointSet) -> list[bool]:
        return [self.owner.rule(x, *self.values) > 0 for x in _inputs(points)]

    def __repr__(self) -> str:
        name = getattr(self.owner.rule, "__name__", "rule").replace("<lambda>", "rule")
        shown = (v.tolist() if isinstance(v, np.ndarray | np.generic) else v for v in self.values)
        return f"{name}({', '.join(['x', *map(repr, shown)])})"


class CustomClass(HypothesisClass):
    """A class given by a rule and its parameters. The rule computes in floats.

    Parameters
    ----------
    rule : callable
        ``rule(x, *setting)`` is True, or positive, where a point is labeled 1. `x` is a float on
        a line, and otherwise an array.
    parameters : iterable or callable
        The settings to try: tuples, the rows of a table, or single values. A function is given
        the points, as an array, and returns the settings that suit them.
    dimension : int, default=1
        The number of coordinates of a point.
    name : str, default="the custom class"
    complete : bool, default=False
        Your word that the settings reach every dichotomy. Without it, counts are lower bounds,
        and a labeling that none gives is called not found, and not impossible.
    vc_dimension : int or math.inf, optional
        Taken on trust, for Sauer's bound on `growth`. Without it, the bound is 2^N.

    Examples
    --------
    >>> from itertools import product
    >>> rings = CustomClass(lambda x, a, b: a < abs(x) < b, product(range(5), repeat=2))
    >>> rings.dichotomies([-0.5, 1.5, 2.5])
    <at least 7 dichotomies of the custom class on 3 points>
    >>> rings.realize([-0.5, 1.5, 2.5], [0, 1, 1])
    rule(x, 1, 3)
    """

    def __init__(
        self,
        rule: Callable[..., Any],
        parameters: Iterable[Any] | Callable[[Any], Iterable[Any]],
        dimension: int = 1,
        name: str = "the custom class",
        complete: bool = False,
        vc_dimension: float | None = None,
    ) -> None:
        if not callable(rule):
            raise InputError("The rule must be a function of a point and its parameters.")
        self.rule, self.name, self.complete = rule, name, complete
        self.dimension = checked_dimension(dimension)
        self._parameters = parameters if callable(parameters) else _settings(parameters, rule)
        is_count = vc_dimension not in (None, math.inf)
        self._vc_dimension = (
            whole("vc_dimension", vc_dimension, 0, MOST_POINTS) if is_count else vc_dimension
        )

    def _found(self, points: PointSet) -> dict[int, Setting]:
        settings = self._parameters
        if callable(settings):
            rows = points.floats.copy()
            settings = _settings(settings(rows[:, 0] if self.dimension == 1 else rows), self.rule)
        if len(settings) * len(points) > _MOST_CALLS:
            raise InputError(
                f"That would call the rule {len(settings) * len(points):,} times, and the limit "
                f"is {_MOST_CALLS:,}. Give fewer points or settings."
            )
        inputs = _inputs(points)
        found: dict[int, Setting] = {}
        for values in settings:
            mask = mask_of([self.rule(x, *values) > 0 for x in inputs])
            if mask not in found:
                found[mask] = Setting(self, values)
                if len(found) == 1 << len(points):
                    break
        return found

    def _dichotomies(self, points: PointSet) -> Dichotomies:
        found = self._found(points)
        return Dichotomies(self, points, list(found), found.get)

    def _realize(self, points: PointSet, mask: int) -> Setting | None:
        return self._found(points).get(mask)


def _settings(parameters: Any, rule: Callable[..., Any]) -> list[tuple[Any, ...]]:
    given = list(islice(parameters, _MOST_SETTINGS + 1)) if isinstance(parameters, Iterable) else []
    if not 0 < len(given) <= _MOST_SETTINGS:
        raise InputError(f"The parameters must list from 1 to {_MOST_SETTINGS:,} settings to try.")
    # A list or an array is one parameter, such as weights, unless the rule needs several.
    several = tuple if _takes(rule, 1) else (tuple, list, np.ndarray)
    settings = [tuple(each) if isinstance(each, several) else (each,) for each in given]
    for count in set(map(len, settings)):
        if not _takes(rule, count):
            raise InputError(
                f"A setting has {count} value{'s' * (count != 1)}, but the rule takes "
                f"{signature(rule)}. Give a value for each argument after the point."
            )
    return settings


def _takes(rule: Callable[..., Any], count: int) -> bool:
    try:
        signature(rule).bind(*range(1 + count))
    except ValueError:  # Some compiled functions do not tell.
        return True
    except TypeError:
        return False
    return True


def _inputs(points: PointSet) -> list[Any]:
    rows = points.floats.view()
    rows.flags.writeable = False
    return rows[:, 0].tolist() if points.dimension == 1 else list(rows)
