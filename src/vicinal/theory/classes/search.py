"""Search for a shattered set, which proves a lower bound on the VC dimension."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.checks import checked_seed, whole
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.base.wording import option
from vicinal.theory.classes.base import Dichotomies, HypothesisClass
from vicinal.theory.classes.custom import MOST_FITTED_POINTS, ClassifierClass
from vicinal.theory.classes.finite import FiniteClass
from vicinal.theory.classes.points import check_point_count, exact_points

_MOST_TRIES = 100_000
_MOST_WORK = 4_000_000
# A rule's parameters may suit any scale, and a penalty matters less on points far apart.
_RANGES = ((0, 10), (-1, 1), (0, 1), (-10, 10), (0, 100))


@dataclass(frozen=True, repr=False)
class ShatteredSet:
    """A witness that the VC dimension is at least `lower_bound`. A larger shattered set may exist.

    `points` has a row for each point, or the names of a finite class's points. `dichotomies` has
    every labeling with a hypothesis that was checked to give it, or is None if not even one point
    was shattered. If the search `reached_limit`, a larger `most` may find more.
    """

    hypothesis_class: HypothesisClass
    points: NDArray[Any]
    dichotomies: Dichotomies | None
    reached_limit: bool

    @property
    def lower_bound(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"<VC dimension of {self.hypothesis_class.name}: at least {self.lower_bound}>"


def find_shattered_set(
    hypotheses: Any,
    dimension: int | None = None,
    *,
    most: int = 8,
    tries: int = 60,
    among: Any = None,
    seed: int = 0,
) -> ShatteredSet:
    """Look for ever larger sets of points that a class or a classifier shatters.

    Parameters
    ----------
    hypotheses : HypothesisClass or scikit-learn classifier
        A classifier is read as its `ClassifierClass`.
    dimension : int, optional
        The number of coordinates, for a classifier. By default that of `among`, or else 2.
    most : int, default=8
        The largest set to look for, up to 12. Each further point doubles the work, and
        2^most times the dimension may be at most 4,000,000.
    tries : int, default=60
        The number of sets to try at each size.
    among : array-like, optional
        The points to choose from. By default they are drawn at scales from 1 to 100.
    seed : int, default=0

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> find_shattered_set(DecisionTreeClassifier(max_depth=1), dimension=1, tries=5)
    <VC dimension of DecisionTreeClassifier(max_depth=1): at least 2>
    """
    most, tries = whole("most", most), whole("tries", tries)
    if most > MOST_FITTED_POINTS or tries > _MOST_TRIES:
        raise InputError(
            f"That is {tries:,} tries at up to 2^{most} labelings each. The limits are "
            f"{MOST_FITTED_POINTS} points and {_MOST_TRIES:,} tries."
        )
    if not isinstance(hypotheses, HypothesisClass):
        if dimension is None:
            dimension = 2 if among is None else exact_points(among, None).dimension
        hypotheses = ClassifierClass(hypotheses, dimension, seed)
    elif dimension not in (None, hypotheses.dimension):
        raise InputError(f"The dimension of {hypotheses.name} is {hypotheses.dimension}.")
    check_point_count(most, hypotheses.dimension)
    rng = np.random.default_rng(checked_seed(seed))
    for points in reversed(_growing_sets(hypotheses, most, tries, among, rng)):
        found = hypotheses.dichotomies(points)
        if found.shattered and _each_gives_its_labels(found):
            return ShatteredSet(hypotheses, points, found, len(points) == most)
    return ShatteredSet(hypotheses, np.empty((0, hypotheses.dimension)), None, False)


def _each_gives_its_labels(found: Dichotomies) -> bool:
    with task("Checking each labeling", len(found)) as advance:
        for labels, hypothesis in found:
            if tuple(hypothesis(found.points)) != labels:
                return False
            advance(1)
    return True


def _growing_sets(
    hypotheses: HypothesisClass, most: int, tries: int, among: Any, rng: np.random.Generator
) -> list[NDArray[Any]]:
    if among is None and isinstance(hypotheses, FiniteClass):
        names = hypotheses.shattered_points()[:most]
        return [np.array(names)] if names else []
    pool = None
    if among is not None:
        read = hypotheses._read(among)
        pool = np.array(read.names) if read.names else read.floats
    sets: list[NDArray[Any]] = []
    largest = min(most, most if pool is None else len(pool))
    if hypotheses.break_point:
        largest = min(largest, hypotheses.break_point - 1)
    _check_work(largest, hypotheses.dimension)
    with task("Looking for shattered sets", largest) as advance:
        for size in range(1, largest + 1):
            smaller = sets[-1] if sets else None
            candidates = islice(_candidates(size, hypotheses.dimension, smaller, pool, rng), tries)
            shattered = next(filter(hypotheses.shatters, candidates), None)
            if shattered is not None:
                sets.append(shattered)
            elif size > 1:  # Settings derived from the points often fail to shatter a single one.
                break
            advance(1)
    return sets


def _check_work(size: int, dimension: int) -> None:
    """Each labeling needs a hypothesis of its own, which reads every coordinate."""
    if dimension << size > _MOST_WORK:
        feasible = (_MOST_WORK // dimension).bit_length() - 1
        raise InputError(
            f"Sets of {size} points have {1 << size:,} labelings, each in {dimension:,} "
            f"dimensions, and the limit for their product is {_MOST_WORK:,}. Lower the dimension, "
            f"or give {option('most', feasible)} or less."
        )


def _candidates(
    size: int,
    dimension: int,
    smaller: NDArray[Any] | None,
    pool: NDArray[Any] | None,
    rng: np.random.Generator,
) -> Iterator[NDArray[Any]]:
    """Alternate between new random sets, and the last shattered set plus one point."""
    if pool is None:
        yield from _regular_sets(size, dimension)
    while True:
        for low, high in _RANGES:
            if pool is None:
                fresh = rng.uniform(low, high, (size, dimension)).round(2)
            else:
                fresh = pool[rng.choice(len(pool), size, replace=False)]
            yield fresh
            if smaller is not None:
                yield np.concatenate([smaller, fresh[:1]])


def _regular_sets(size: int, dimension: int) -> Iterator[NDArray[np.float64]]:
    """The corners of a simplex and of a regular polygon, which random points seldom resemble."""
    if size <= dimension + 1:
        yield 10 * np.eye(size, dimension, k=-1)
    if dimension > 1:
        angles = 2 * np.pi * np.arange(size) / size
        circle = 10 + 10 * np.c_[np.cos(angles), np.sin(angles)]
        yield np.pad(circle.round(1), [(0, 0), (0, dimension - 2)])
