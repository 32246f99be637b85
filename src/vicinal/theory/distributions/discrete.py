"""Distributions on finitely many points: a table of them, and the grid that defeats any learner."""

from hashlib import blake2b

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.arrays import Floats
from vicinal.base.checks import number
from vicinal.base.errors import InputError
from vicinal.theory.bounds.nearest import grid_steps
from vicinal.theory.distributions.base import (
    Classification,
    Seed,
    checked_columns,
    generator,
    in_dimensions,
    two_classes,
)

_MOST_STEPS = 10**9


class Discrete(Classification):
    """A distribution given as a table. Between its points, the nearest one's probabilities hold.

    `points` are distinct rows, or numbers on a line. `joint` has a row for each point and a column
    for each class, with their joint probability or count. It is scaled to sum to 1.

    >>> weather = Discrete([0, 1], [[3, 1], [1, 3]])
    >>> weather.bayes_rule([[0], [1]]).tolist(), weather.bayes_error, weather.one_nn_limit
    ([0, 1], 0.25, 0.375)
    """

    def __init__(self, points: ArrayLike, joint: ArrayLike) -> None:
        from scipy.spatial import KDTree

        try:
            rows, table = np.array(points, np.float64, ndmin=1), np.array(joint, np.float64)
        except (TypeError, ValueError):
            raise InputError("points and joint must be tables of numbers.") from None
        if table.ndim != 2 or table.shape[1] < 2 or not 0 < len(table) == len(rows):
            raise InputError(
                f"joint needs a row for each of the {len(rows):,} points and a column for each of "
                f"2 or more classes, not the shape {table.shape}."
            )
        if not (np.isfinite(table).all() and (table >= 0).all() and table.any(axis=1).all()):
            raise InputError("joint needs finite numbers of at least 0, and one above 0 a point.")
        rows = rows[:, None] if rows.ndim == 1 else rows
        self.dimension, self.n_classes = checked_columns(rows.shape[1]), table.shape[1]
        self.points = self._read(rows)
        if len(np.unique(rows, axis=0)) < len(rows):
            raise InputError("A point is listed twice. Add up its rows of joint.")
        self.description = f"a table of {len(rows):,} points {in_dimensions(self.dimension)}"
        self.in_unit_cube = bool(((rows >= 0) & (rows <= 1)).all())
        self._masses = table.sum(axis=1) / table.sum()
        self._chances, self._tree = table / table.sum(axis=1, keepdims=True), KDTree(rows)
        self.bayes_error = float(self._masses @ (1 - self._chances.max(axis=1)))
        self.one_nn_limit = float(self._masses @ (1 - (self._chances**2).sum(axis=1)))

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.choice(self.points, n, p=self._masses)

    def chances(self, X: Floats) -> Floats:
        return self._chances[self._tree.query(X)[1]]


class Grid(Classification):
    """Rows uniform on the (c + 1)^d points of a grid with the step 1/c, labeled by coin flips.

    c is `lipschitz` rounded down, and at least 1. `seed` chooses the labeling. The Bayes error is
    0, yet a point's label says nothing of any other's. So on average over the labelings, every
    learner's risk is at least `curse_risk_floor`. One labeling may be easy.

    Around each point, eta runs linearly from its label to 1/2 at the distance 1/(2c), and is 1/2
    elsewhere. Those balls do not overlap, so eta is c-Lipschitz on the whole cube. A label is a
    keyed hash of its point, so no table of labels is kept, however large the grid.

    >>> grid = Grid(9, dimension=100)
    >>> X, y = grid.sample(1000, seed=0)
    >>> grid.points == 10**100, bool((grid.bayes_rule(X) == y).all())
    (True, True)
    """

    in_unit_cube, bayes_error, one_nn_limit = True, 0.0, 0.0

    def __init__(self, lipschitz: float = 2, dimension: int = 5, seed: Seed = 0) -> None:
        self.steps = grid_steps(number("On the grid, lipschitz", lipschitz, 1, _MOST_STEPS))
        self.lipschitz, self.dimension = float(self.steps), checked_columns(dimension)
        self.description = f"a grid of {self.steps + 1}^{self.dimension} points with random labels"
        self._key = generator(seed).bytes(16)

    @property
    def points(self) -> int:
        """The number of points."""
        return (self.steps + 1) ** self.dimension

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        return rng.integers(self.steps + 1, size=(n, self.dimension)) / self.steps

    def chances(self, X: Floats) -> Floats:
        places = np.rint(X.clip(0, 1) * self.steps).astype("<u4")
        hashes = (blake2b(place.tobytes(), digest_size=1, key=self._key) for place in places)
        labels = np.fromiter((each.digest()[0] & 1 for each in hashes), np.float64, len(X))
        distances = np.linalg.norm(X - places / self.steps, axis=1)
        return two_classes(0.5 + (labels - 0.5) * np.maximum(0, 1 - 2 * self.steps * distances))
