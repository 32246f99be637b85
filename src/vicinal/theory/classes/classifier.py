"""The models that a scikit-learn classifier can be fitted to, as a hypothesis class."""

import random
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.checks import checked_dimension, checked_seed
from vicinal.base.errors import InputError
from vicinal.base.progress import task
from vicinal.theory.classes.base import HypothesisClass
from vicinal.theory.classes.points import PointSet, labels_of
from vicinal.theory.classes.results import Dichotomies, Hypothesis

MOST_FITTED_POINTS = 12
_COPIES = 25

_Training = tuple[NDArray[np.float64], NDArray[np.int64], str]


@dataclass(frozen=True, repr=False)
class Fitted(Hypothesis):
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
    """Every model that a classifier can be fitted to, on any rows.

    A labeling counts only if a fitted model predicts it. The first try fits the points themselves.
    The next fits 25 slightly shaken copies of each, which outweigh a penalty or a least number of
    rows. Most classifiers refuse rows of one class, so such a labeling is also tried with one far
    point of the other class. A fit can miss a model that exists: all counts are lower bounds.

    Parameters
    ----------
    classifier : scikit-learn classifier
        It is cloned for each fit.
    dimension : int, default=2
        The number of coordinates of a point.
    seed : int, default=0
        Fixes the shaking, and any `random_state` that is not set.

    Examples
    --------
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

    def _realize(self, points: PointSet, mask: int) -> Fitted | None:
        from sklearn.base import clone

        rows, labels = points.floats, np.array(labels_of(mask, len(points)))
        refusals, tries = [], 0
        for X, y, words in self._training_sets(rows, labels):
            tries += 1
            try:
                with warnings.catch_warnings(action="ignore"):
                    model = clone(self._classifier).fit(X, y)
                    # Asking twice, in two orders, unmasks a model that guesses.
                    answers = model.predict(np.vstack([rows, rows[::-1]]))
            except (ValueError, IndexError) as error:
                refusals.append(error)
                continue
            if np.array_equal(answers, np.r_[labels, labels[::-1]]):
                return Fitted(model, words, self.dimension)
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
            shaken = copies + size * 1e-3 * rng.random(copies.shape)
            yield shaken, np.repeat(y, _COPIES), f"shaken copies of {words}"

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
