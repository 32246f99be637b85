"""Classes that are Gaussians. They fill all of space, so the cube's bounds do not apply."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import chdtr, chdtrc, chdtri, expit, log_ndtr, logit, ndtr, softmax

from vicinal.base.arrays import Floats
from vicinal.base.checks import check_probability, number, whole
from vicinal.base.errors import InputError
from vicinal.theory.distributions.base import (
    Classification,
    checked_columns,
    in_dimensions,
    two_classes,
)

_FARTHEST = 1e6
_MOST_CLASSES = 1000


class TwoGaussians(Classification):
    """Two Gaussians of unit variance, whose centers are `separation` apart in the first column.

    `prior` is the probability of class 1.

    >>> round(TwoGaussians(2).bayes_error, 4), round(TwoGaussians(2, prior=0.1).bayes_error, 4)
    (0.1587, 0.0701)
    """

    def __init__(self, separation: float = 2, dimension: int = 2, prior: float = 0.5) -> None:
        self.separation = gap = number("separation", separation, most=_FARTHEST)
        self.dimension, self.prior = checked_columns(dimension), check_probability("prior", prior)
        share, odds = self.prior, float(logit(self.prior))
        rare = "" if share == 0.5 else f", with {share:g} of the rows in class 1"
        self.description = f"two Gaussians {gap:g} apart {in_dimensions(self.dimension)}{rare}"
        self.lipschitz = gap / 4
        border = -odds / gap if gap else math.copysign(math.inf, -odds)
        missed, false = ndtr(border - gap / 2), ndtr(-border - gap / 2)
        self.bayes_error = float(share * missed + (1 - share) * false)
        self.one_nn_limit = 2 * share * _normal_mean(lambda z: expit(-gap * (z + gap / 2) - odds))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        X = rng.standard_normal((n, self.dimension))
        X[:, 0] += self.separation * ((rng.random(n) < self.prior) - 0.5)
        return X

    def chances(self, X: Floats) -> Floats:
        return two_classes(expit(self.separation * X[:, 0] + logit(self.prior)))


class SimplexGaussians(Classification):
    """Equally likely Gaussians of unit variance, whose centers are all sqrt(2) * `offset` apart.

    Class c is centered `offset` along axis c. The rows are given in the ``n_classes - 1``
    dimensions that the centers span, so three classes lie in the plane.

    >>> round(SimplexGaussians(10, 3).bayes_error, 4)
    0.0975
    """

    def __init__(self, n_classes: int = 3, offset: float = 2) -> None:
        from scipy.linalg import helmert

        self.n_classes = count = whole("n_classes", n_classes, 2, _MOST_CLASSES)
        self.offset = far = number("offset", offset, most=_FARTHEST)
        self.dimension, self._centers = count - 1, far * helmert(count).T
        apart = far * math.sqrt(2)
        self.description = f"{count:,} Gaussians {apart:.3g} apart {in_dimensions(count - 1)}"
        self.lipschitz = apart / 4
        self.bayes_error = _normal_mean(lambda z: -np.expm1((count - 1) * log_ndtr(z + far)))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.normal(self._centers[rng.integers(self.n_classes, size=n)])

    def chances(self, X: Floats) -> Floats:
        return softmax(X @ self._centers.T, axis=1)


class ScaledGaussians(Classification):
    """Two equally likely Gaussians with one center, so that the Bayes rule is a sphere.

    The standard deviation is 1 for class 0, and `scale`, which must be above 1, for class 1.

    >>> round(ScaledGaussians(1.6, dimension=10).bayes_error, 4)
    0.1521
    """

    def __init__(self, scale: float = 2, dimension: int = 2) -> None:
        self.scale = wide = number("scale", scale, 1, _FARTHEST)
        self.dimension = d = checked_columns(dimension)
        if wide == 1:
            raise InputError("With a scale of 1 the classes are the same. Give one above 1.")
        self.description = f"a Gaussian inside one {wide:g} times as wide {in_dimensions(d)}"
        self._slope = -math.expm1(-2 * math.log(wide)) / 2
        self._border = border = d * math.log(wide) / self._slope  # A squared radius.
        self.bayes_error = float(chdtrc(d, border) + chdtr(d, border / wide**2)) / 2
        self.one_nn_limit = _normal_mean(lambda z: self._eta(chdtri(d, ndtr(z))))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.normal(0, rng.choice([1, self.scale], (n, 1)), (n, self.dimension))

    def chances(self, X: Floats) -> Floats:
        return two_classes(self._eta(np.einsum("ij,ij->i", X, X)))

    def _eta(self, squared_radii: Floats) -> Floats:
        return expit(self._slope * (squared_radii - self._border))


class XorGaussians(Classification):
    """Four Gaussians of unit variance at (+-offset, +-offset). Class 1 is where the signs differ.

    >>> round(XorGaussians().bayes_error, 4)
    0.1247
    """

    dimension = 2

    def __init__(self, offset: float = 1.5) -> None:
        self.offset = far = number("offset", offset, most=_FARTHEST)
        self.description = f"the XOR of four Gaussians {2 * far:g} apart in 2 dimensions"
        self.lipschitz = far / 2
        # The label is wrong when exactly one of the two signs is.
        best, nearest = float(ndtr(-far)), _normal_mean(lambda z: expit(-2 * far * (z + far)))
        self.bayes_error, self.one_nn_limit = 2 * best * (1 - best), 2 * nearest * (1 - nearest)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.normal(rng.choice([-self.offset, self.offset], (n, 2)))

    def chances(self, X: Floats) -> Floats:
        return two_classes((1 - np.tanh(self.offset * X).prod(axis=1)) / 2)


def _normal_mean(function: Callable[[Floats], Floats]) -> float:
    """The mean of a smooth function of a standard normal. Equal steps converge exponentially."""
    z = np.linspace(-37, 37, 4001)
    density = np.exp(-z * z / 2)
    return float(function(z) @ density / density.sum())
