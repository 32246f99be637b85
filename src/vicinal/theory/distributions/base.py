"""What every distribution offers. A subclass supplies `draw`, and its truth at given rows."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.base.arrays import Floats
from vicinal.base.checks import checked_seed, whole
from vicinal.base.errors import InputError
from vicinal.base.wording import counted

Labels = NDArray[np.intp]
Seed = int | np.random.Generator | None

MOST_COLUMNS = 100_000
MOST_NUMBERS = 100_000_000


class Distribution(ABC):
    """A source of independent labeled rows, whose best possible error is known.

    Attributes
    ----------
    description : str
        A phrase that names it.
    dimension : int
    lipschitz : float or None
        The most that a class's probability, or the mean target, changes for each unit of
        Euclidean distance. None where there is no such constant, or it is not known.
    in_unit_cube : bool
        Whether all rows lie in [0, 1]^dimension, as the distance bounds require.
    """

    description: str = "a distribution"
    dimension: int
    lipschitz: float | None = None
    in_unit_cube: bool = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.description}>"

    def sample(self, n: int, seed: Seed = None) -> tuple[Floats, NDArray[Any]]:
        """Draw `n` rows X, of shape (n, dimension), and their labels or targets y.

        `seed` is an integer or a `numpy.random.Generator`. By default each call gives new rows.
        """
        rng = generator(seed)
        X = self.sample_rows(n, rng)
        return X, self._targets(X, rng)

    def sample_rows(self, n: int, seed: Seed = None) -> Floats:
        """Draw the same `n` rows as `sample`, without labels."""
        n = whole("n", n, 0)
        check_memory(n, self.dimension)
        return self.draw(n, generator(seed))

    @abstractmethod
    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """For subclasses: give `n` independent rows."""

    @abstractmethod
    def _targets(self, X: Floats, rng: np.random.Generator) -> NDArray[Any]: ...

    def _read(self, X: ArrayLike) -> Floats:
        wanted = f"X must be a table of finite numbers with the shape (rows, {self.dimension})"
        try:
            rows = np.asarray(X, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"{wanted}.") from None
        if rows.shape[1:] != (self.dimension,):
            raise InputError(f"{wanted}, not {rows.shape}.")
        if not np.isfinite(rows).all():
            raise InputError(f"{wanted}, but it holds NaN or infinity.")
        return rows


class Classification(Distribution):
    """A `Distribution` whose labels are the classes 0 to ``n_classes - 1``.

    `bayes_error` is the risk of `bayes_rule`, which no rule can beat. `one_nn_limit` is the mean
    risk that 1-NN approaches with unlimited rows, or None if it is not known. A subclass:

    >>> class Squared(Classification):
    ...     dimension, bayes_error = 1, (2 - 2**0.5) / 3
    ...     def draw(self, n, rng):
    ...         return rng.random((n, 1))
    ...     def chances(self, X):
    ...         return np.hstack([1 - X**2, X**2])
    >>> Squared().bayes_rule([[0.7], [0.8]]).tolist()
    [0, 1]
    """

    n_classes: int = 2
    bayes_error: float
    one_nn_limit: float | None = None

    def probabilities(self, X: ArrayLike) -> Floats:
        """Give each class's true probability, with the shape (rows, n_classes)."""
        rows = self._read(X)
        check_memory(len(rows), self.n_classes)
        return self.chances(rows)

    def bayes_rule(self, X: ArrayLike) -> Labels:
        """Give each row's most probable class, or the first of several that tie."""
        return self.probabilities(X).argmax(axis=1)

    def risk(self, X: ArrayLike, predicted: ArrayLike) -> float:
        """Estimate a rule's risk from the classes `predicted` for rows X that it was not fitted on.

        This is the Bayes error plus what the predictions lose to the Bayes rule's. It is unbiased,
        and has far less variance than a count of errors on drawn labels.
        """
        chances, answers = self.probabilities(X), np.asarray(predicted)
        if not len(chances) or answers.shape != (len(chances),):
            raise InputError(
                f"Need one answer for each of 1 or more rows, not the shape {answers.shape} for "
                f"{len(chances):,} rows."
            )
        if not np.isin(answers, range(self.n_classes)).all():
            raise InputError(
                f"The answers must be classes from 0 to {self.n_classes - 1}. Use a classifier."
            )
        right = chances[np.arange(len(chances)), answers.astype(np.intp)]
        return self.bayes_error + float((chances.max(axis=1) - right).mean())

    @abstractmethod
    def chances(self, X: Floats) -> Floats:
        """For subclasses: `probabilities` of rows that have been checked."""

    def _targets(self, X: Floats, rng: np.random.Generator) -> Labels:
        ends = self.probabilities(X)[:, :-1].cumsum(axis=1)
        return (rng.random((len(X), 1)) >= ends).sum(axis=1)


class Regression(Distribution):
    """A `Distribution` whose target is a function of the row plus Gaussian noise.

    `noise` is its variance, and so the least mean squared error of any rule. A subclass:

    >>> class Square(Regression):
    ...     dimension, noise = 1, 0.01
    ...     def draw(self, n, rng):
    ...         return rng.random((n, 1))
    ...     def function(self, X):
    ...         return X[:, 0] ** 2
    >>> Square().mean([[0.5]]).tolist()
    [0.25]
    """

    noise: float

    def mean(self, X: ArrayLike) -> Floats:
        """Give each row's true mean target, which is the best prediction."""
        return self.function(self._read(X))

    def risk(self, X: ArrayLike, predicted: ArrayLike) -> float:
        """Estimate a rule's mean squared error, as `Classification.risk` does its error rate."""
        truth, answers = self.mean(X), np.asarray(predicted)
        if not len(truth) or answers.shape != truth.shape or answers.dtype.kind not in "biuf":
            raise InputError(
                f"Need one number for each of 1 or more rows, not {answers.dtype} of the shape "
                f"{answers.shape} for {len(truth):,} rows."
            )
        return self.noise + float(((answers - truth) ** 2).mean())

    @abstractmethod
    def function(self, X: Floats) -> Floats:
        """For subclasses: `mean` of rows that have been checked."""

    def _targets(self, X: Floats, rng: np.random.Generator) -> Floats:
        return rng.normal(self.function(X), self.noise**0.5)


class Uniform(Distribution):
    """Rows spread evenly over the unit cube."""

    in_unit_cube = True

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.random((n, self.dimension))


def two_classes(eta: Floats) -> Floats:
    """Give both classes' probabilities, from that of class 1."""
    return np.column_stack([1 - eta, eta])


def checked_columns(dimension: int, least: int = 1) -> int:
    return whole("dimension", dimension, least, MOST_COLUMNS)


def in_dimensions(dimension: int) -> str:
    return f"in {counted(dimension, 'dimension')}"


def generator(seed: Seed) -> np.random.Generator:
    is_given = seed is None or isinstance(seed, np.random.Generator)
    return np.random.default_rng(seed if is_given else checked_seed(seed))


def check_memory(rows: int, width: int) -> None:
    if rows * width > MOST_NUMBERS:
        raise InputError(
            f"{rows:,} rows of {width:,} are {rows * width:,} numbers, and the limit at one time "
            f"is {MOST_NUMBERS:,}. Ask for fewer rows, or fewer dimensions, classes or neighbors."
        )
