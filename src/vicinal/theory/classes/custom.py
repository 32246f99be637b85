"""Classes of your own: a rule with settings to try, or a scikit-learn classifier.

Their hypotheses are found by trial, so a count of their dichotomies is only a lower bound.
"""

import math
import random
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from inspect import signature
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.checks import checked_seed, whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import counted
from vicinal.theory.classes.base import Dichotomies, Hypothesis, HypothesisClass
from vicinal.theory.classes.counting import MOST_POINTS
from vicinal.theory.classes.points import PointSet, checked_dimension, labels_of, mask_of

_MOST_SETTINGS = 1_000_000
_MOST_CALLS = 20_000_000
MOST_FITTED_POINTS = 12
_COPIES = 25

_Training = tuple[NDArray[np.float64], NDArray[np.int64], str]


@dataclass(frozen=True, repr=False, eq=False)
class CustomHypothesis(Hypothesis):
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
        Declare that the settings reach every dichotomy. Otherwise counts are lower bounds, and a
        labeling that no setting gives is reported as not found, rather than as impossible.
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

    def _found(self, points: PointSet) -> dict[int, CustomHypothesis]:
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
        found: dict[int, CustomHypothesis] = {}
        for values in settings:
            mask = mask_of([self.rule(x, *values) > 0 for x in inputs])
            if mask not in found:
                found[mask] = CustomHypothesis(self, values)
                if len(found) == 1 << len(points):
                    break
        return found

    def _dichotomies(self, points: PointSet) -> Dichotomies:
        found = self._found(points)
        return Dichotomies(self, points, list(found), found.get)

    def _realize(self, points: PointSet, mask: int) -> CustomHypothesis | None:
        return self._found(points).get(mask)


@dataclass(frozen=True, repr=False)
class FittedClassifier(Hypothesis):
    """A fitted classifier, `model`, and a few words on the rows that it was `fitted_to`."""

    model: Any
    fitted_to: str
    features: int

    @property
    def dimension(self) -> int:
        return self.features

    def _label(self, points: PointSet) -> list[bool]:
        return (np.asarray(self.model.predict(points.floats)) == 1).tolist()

    def __repr__(self) -> str:
        return f"{type(self.model).__name__} fitted to {self.fitted_to}"


class ClassifierClass(HypothesisClass):
    """Every model that a scikit-learn `classifier` can be fitted to, on any rows.

    A labeling counts only if a fitted clone predicts it. The first try fits the points themselves.
    The next fits 25 slightly jittered copies of each, which outweigh a penalty or a least number of
    rows. Most classifiers refuse rows of one class, so such a labeling is also tried with one far
    point of the other class. A fit can miss a model that exists, so all counts are lower bounds.

    It takes up to 12 points of `dimension` coordinates. `seed` fixes the jitter, and any
    `random_state` that is not set.

    >>> from sklearn.linear_model import LogisticRegression
    >>> ClassifierClass(LogisticRegression()).dichotomies([(0, 0), (1, 0), (0, 1), (1, 1)])
    <at least 14 dichotomies of LogisticRegression() on 4 points>
    """

    complete = False

    def __init__(self, classifier: Any, dimension: int = 2, seed: int = 0) -> None:
        from sklearn.base import BaseEstimator, clone, is_classifier

        if not (isinstance(classifier, BaseEstimator) and is_classifier(classifier)):
            raise InputError(
                "Give a hypothesis class, or a scikit-learn classifier such as "
                f"LogisticRegression(), not {classifier!r}."
            )
        self.name = " ".join(repr(classifier).split())
        self.dimension = checked_dimension(dimension)
        self._seed = checked_seed(seed) % 2**32
        unseeded = [
            name
            for name, value in classifier.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        self._classifier = clone(classifier).set_params(**dict.fromkeys(unseeded, self._seed))

    def _realize(self, points: PointSet, mask: int) -> FittedClassifier | None:
        from sklearn.base import clone

        rows, labels = points.floats, np.array(labels_of(mask, len(points)))
        refusals, tries = [], 0
        for X, y, words in self._training_sets(rows, labels):
            tries += 1
            try:
                with warnings.catch_warnings(action="ignore"):
                    model = clone(self._classifier).fit(X, y)
                    # Predicting twice, in two orders, exposes a model that answers at random.
                    answers = model.predict(np.vstack([rows, rows[::-1]]))
            except (ValueError, IndexError) as error:
                refusals.append(error)
                continue
            if np.array_equal(answers, np.r_[labels, labels[::-1]]):
                return FittedClassifier(model, words, self.dimension)
        if len(refusals) == tries:
            raise InputError(f"{self.name} cannot be fitted to these points: {refusals[-1]}")
        return None

    def _training_sets(
        self, rows: NDArray[np.float64], labels: NDArray[np.int64]
    ) -> Iterator[_Training]:
        rng = np.random.default_rng(self._seed)
        size = np.ptp(rows, axis=0).max() or np.abs(rows).max() or 1.0
        sets = [(rows, labels, "the points")]
        if labels.min() == labels.max():
            for far in (rows.max(axis=0) + 3 * size, rows.min(axis=0) - 3 * size):
                words = "the points and a far one of the other class"
                sets.append((np.vstack([rows, far]), np.r_[labels, 1 - labels[0]], words))
        yield from sets
        for X, y, words in sets:
            copies = np.repeat(X, _COPIES, axis=0)
            jittered = copies + size * 1e-3 * rng.random(copies.shape)
            yield jittered, np.repeat(y, _COPIES), f"jittered copies of {words}"

    def _all_masks(self, points: PointSet) -> range:
        if len(points) > MOST_FITTED_POINTS:
            raise InputError(
                f"{len(points):,} points have 2^{len(points)} labelings, and each needs a fit. "
                f"Give at most {MOST_FITTED_POINTS} points."
            )
        return range(1 << len(points))

    def _dichotomies(self, points: PointSet) -> Dichotomies:
        masks, found = self._all_masks(points), {}
        with task("Fitting each labeling", len(masks)) as advance:
            for mask in masks:
                if fitted := self._realize(points, mask):
                    found[mask] = fitted
                advance(1)
        return Dichotomies(self, points, list(found), found.get)

    def _missing(self, points: PointSet) -> int | None:
        masks = self._all_masks(points)
        # The hard labelings are the mixed ones, which counting in order would reach late.
        shuffled = random.Random(self._seed).sample(masks, len(masks))
        return next((mask for mask in shuffled if not self._realize(points, mask)), None)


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
                f"A setting has {counted(count, 'value')}, but the rule takes "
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
