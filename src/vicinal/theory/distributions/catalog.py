"""Making a distribution: by its short name, or as a harder version of another."""

from collections.abc import Callable
from inspect import signature
from typing import Generic, TypeVar, overload

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.base.checks import number, whole
from vicinal.base.errors import InputError
from vicinal.base.wording import counted
from vicinal.theory.bounds.nearest import label_noise_bayes_error
from vicinal.theory.distributions import cube, discrete, gaussians
from vicinal.theory.distributions.base import MOST_COLUMNS, Classification, Distribution, Regression

NAMES: dict[str, Callable[..., Distribution]] = {
    "wave": cube.Wave,
    "linear": cube.LinearEta,
    "checkerboard": cube.Checkerboard,
    "gaussians": gaussians.TwoGaussians,
    "simplex": gaussians.SimplexGaussians,
    "scaled": gaussians.ScaledGaussians,
    "xor": gaussians.XorGaussians,
    "grid": discrete.Grid,
    "sine": cube.SineCurve,
    "friedman": cube.Friedman,
}
Inner = TypeVar("Inner", bound=Distribution)


def named(name: str, /, **settings: float) -> Distribution:
    """Make a distribution from its `name`, a key of `NAMES`, and the arguments of its class.

    >>> named("gaussians", separation=3)
    <TwoGaussians: two Gaussians 3 apart in 2 dimensions>
    """
    make = NAMES.get(str(name).strip().lower())
    if make is None:
        raise InputError(f"No distribution is named {name!r}. Choose from {', '.join(NAMES)}.")
    known = signature(make).parameters
    for setting in settings:
        if setting not in known:
            offered = ", ".join(f"{each.name}={each.default}" for each in known.values())
            raise InputError(f"{name} has no setting {setting!r}. It has {offered}.")
    return make(**settings)


@overload
def with_irrelevant_columns(distribution: Classification, count: int) -> Classification: ...
@overload
def with_irrelevant_columns(distribution: Regression, count: int) -> Regression: ...
@overload
def with_irrelevant_columns(distribution: Distribution, count: int) -> Distribution: ...
def with_irrelevant_columns(distribution: Distribution, count: int) -> Distribution:
    """Append `count` columns that are independent of all else. The best error stays as it was.

    They are uniform for a distribution in the unit cube, and otherwise standard normal.

    >>> from vicinal.theory.distributions import LinearEta
    >>> wider = with_irrelevant_columns(LinearEta(), 9)
    >>> wider.dimension, wider.bayes_error
    (10, 0.25)
    """
    if not isinstance(distribution, Classification | Regression):
        raise InputError(f"Give one of vicinal.theory.distributions, not {distribution!r}.")
    count = whole("The number of irrelevant columns", count, 0, MOST_COLUMNS)
    if not count:
        return distribution
    if isinstance(distribution, Classification):
        return WiderClassification(distribution, count)
    return WiderRegression(distribution, count)


def with_label_noise(distribution: Classification, share: float) -> Classification:
    """Redraw each label uniformly from all the classes, with probability `share`.

    A redrawn label may come out the same, so with two classes half of this share is flipped.

    >>> from vicinal.theory.distributions import LinearEta
    >>> with_label_noise(LinearEta(), 0.5).bayes_error
    0.375
    """
    if not isinstance(distribution, Classification):
        raise InputError(
            f"Label noise needs a distribution of classes, not {distribution!r}. "
            "For regression, set its noise."
        )
    share = number("The share of redrawn labels", share, most=1)
    return NoisyLabels(distribution, share) if share else distribution


class _Wider(Distribution, Generic[Inner]):
    def __init__(self, inner: Inner, count: int) -> None:
        self._inner, self.dimension = inner, inner.dimension + count
        self.lipschitz, self.in_unit_cube = inner.lipschitz, inner.in_unit_cube
        self.description = f"{inner.description}, plus {counted(count, 'irrelevant column')}"

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        shape = n, self.dimension - self._inner.dimension
        X = self._inner.draw(n, rng)
        return np.hstack([X, rng.random(shape) if self.in_unit_cube else rng.normal(size=shape)])


class WiderClassification(_Wider[Classification], Classification):
    def __init__(self, inner: Classification, count: int) -> None:
        super().__init__(inner, count)
        self.n_classes, self.bayes_error = inner.n_classes, inner.bayes_error
        self.one_nn_limit = inner.one_nn_limit

    def chances(self, X: Floats) -> Floats:
        return self._inner.chances(X[:, : self._inner.dimension])


class WiderRegression(_Wider[Regression], Regression):
    def __init__(self, inner: Regression, count: int) -> None:
        super().__init__(inner, count)
        self.noise = inner.noise

    def function(self, X: Floats) -> Floats:
        return self._inner.function(X[:, : self._inner.dimension])


class NoisyLabels(Classification):
    def __init__(self, inner: Classification, share: float) -> None:
        self._inner, self._share, kept = inner, share, 1 - share
        self.dimension, self.n_classes = inner.dimension, inner.n_classes
        self.in_unit_cube = inner.in_unit_cube
        self.description = f"{inner.description}, with {share:g} of the labels redrawn"
        self.bayes_error = label_noise_bayes_error(inner.bayes_error, share, inner.n_classes)
        if inner.lipschitz is not None:
            self.lipschitz = kept * inner.lipschitz
        if inner.one_nn_limit is not None:
            # Unless both of two labels were kept, they differ as often as guesses do.
            guessing = 1 - 1 / inner.n_classes
            self.one_nn_limit = kept**2 * inner.one_nn_limit + (1 - kept**2) * guessing

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return self._inner.draw(n, rng)

    def chances(self, X: Floats) -> Floats:
        return (1 - self._share) * self._inner.chances(X) + self._share / self.n_classes
