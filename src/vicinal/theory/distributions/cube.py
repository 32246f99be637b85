"""Rows that are uniform in the unit cube, the setting of the 1-NN theorems."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from vicinal.base.arrays import Floats
from vicinal.base.checks import number, whole
from vicinal.base.errors import InputError
from vicinal.theory.distributions.base import (
    Classification,
    Regression,
    Uniform,
    checked_columns,
    in_dimensions,
    two_classes,
)

_FINEST = 10**6
_LARGEST_SETTING = 1e12


class LinearEta(Uniform, Classification):
    """Uniform rows in the unit cube, where the probability of class 1 is the first column.

    >>> LinearEta().probabilities([[0.25]]).tolist()
    [[0.75, 0.25]]
    """

    lipschitz, bayes_error, one_nn_limit = 1.0, 1 / 4, 1 / 3

    def __init__(self, dimension: int = 1) -> None:
        self.dimension = checked_columns(dimension)
        self.description = f"a linear eta {in_dimensions(self.dimension)}"

    def chances(self, X: Floats) -> Floats:
        return two_classes(X[:, 0].clip(0, 1))


class Wave(Uniform, Classification):
    """Uniform rows in the unit cube, with a sine wave along its diagonal, so every column matters.

    The probability of class 1 is (1 + amplitude * sin(pi * half_waves * sum(x - 1/2))) / 2, with
    `amplitude` from 0 to 1 and a whole number of `half_waves` along an edge. The Bayes error is
    1/2 - amplitude / pi in every dimension, because the sum is uniform modulo 1.

    >>> round(Wave(4).bayes_error, 4), round(Wave(4).lipschitz, 4), Wave(4).one_nn_limit
    (0.1817, 3.1416, 0.25)
    """

    def __init__(self, dimension: int = 2, half_waves: int = 1, amplitude: float = 1) -> None:
        self.dimension = checked_columns(dimension)
        self.half_waves = whole("half_waves", half_waves, most=_FINEST)
        self.amplitude = height = number("amplitude", amplitude, most=1)
        self.description = f"a smooth wave {in_dimensions(self.dimension)}"
        self.lipschitz = math.pi * self.half_waves * height * math.sqrt(self.dimension) / 2
        self.bayes_error, self.one_nn_limit = 1 / 2 - height / math.pi, 1 / 2 - height**2 / 4

    def chances(self, X: Floats) -> Floats:
        phase = np.pi * self.half_waves * (X.sum(axis=1) - self.dimension / 2)
        return two_classes((1 + self.amplitude * np.sin(phase)) / 2)


class FlippedRule(Uniform, Classification):
    """Uniform rows in the unit cube, labeled by a `rule` and then flipped with probability `flip`.

    The rule maps a table of rows to a truth value for each. `flip`, up to 1/2, is the Bayes error.

    >>> disk = FlippedRule(lambda X: ((X - 0.5) ** 2).sum(axis=1) < 0.16, flip=0.25)
    >>> disk.bayes_rule([[0.5, 0.5], [0, 0]]).tolist(), disk.one_nn_limit
    ([1, 0], 0.375)
    """

    _pattern = "a rule"

    def __init__(
        self, rule: Callable[[Floats], ArrayLike], flip: float = 0.1, dimension: int = 2
    ) -> None:
        if not callable(rule):
            raise InputError(f"rule must be a function of a table of rows, not {rule!r}.")
        self.rule, self.dimension = rule, checked_columns(dimension)
        self.flip = self.bayes_error = flip = number("flip", flip, most=0.5)
        self.one_nn_limit = 2 * flip * (1 - flip)
        self.description = (
            f"{self._pattern} {in_dimensions(self.dimension)}, with {flip:g} of the labels flipped"
        )

    def chances(self, X: Floats) -> Floats:
        answers = np.asarray(self.rule(X))
        if answers.shape != (len(X),) or not np.isin(answers, (0, 1)).all():
            raise InputError("The rule must give one truth value, or 0 or 1, for each row.")
        return two_classes(np.where(answers, 1 - self.flip, self.flip))


class Checkerboard(FlippedRule):
    """A `FlippedRule` whose class alternates between the `squares` along each edge. 2 give parity.

    >>> Checkerboard(squares=2).bayes_rule([[0.1, 0.1], [0.1, 0.9], [1, 1]]).tolist()
    [0, 1, 0]
    """

    _pattern = "a checkerboard"

    def __init__(self, flip: float = 0.1, dimension: int = 2, squares: int = 4) -> None:
        self.squares = whole("squares", squares, most=_FINEST)
        super().__init__(self._is_odd, flip, dimension)

    def _is_odd(self, X: Floats) -> ArrayLike:
        return np.floor(X * self.squares).clip(0, self.squares - 1).sum(axis=1) % 2


class SineCurve(Uniform, Regression):
    """The target is ``sin(2 * pi * waves * x)`` plus noise of variance `noise`, for x in [0, 1].

    >>> SineCurve().mean([[0.25]]).tolist()
    [1.0]
    """

    dimension = 1

    def __init__(self, noise: float = 0.1, waves: float = 1) -> None:
        self.noise = number("noise", noise, most=_LARGEST_SETTING)
        self.waves = number("waves", waves, most=_LARGEST_SETTING)
        self.description = f"a sine curve with noise of variance {self.noise:g}"
        self.lipschitz = 2 * math.pi * self.waves

    def function(self, X: Floats) -> Floats:
        return np.sin(2 * np.pi * self.waves * X[:, 0])


class Friedman(Uniform, Regression):
    """Friedman's first function (1991) on the unit cube, plus noise of variance `noise`.

    The mean target is 10 sin(pi x1 x2) + 20 (x3 - 1/2)^2 + 10 x4 + 5 x5. Any further columns are
    irrelevant.

    >>> Friedman(5).mean([[1, 0.5, 0.5, 1, 1]]).tolist()
    [25.0]
    """

    # The length of the gradient where it is steepest in the cube, at (1, 1, 0, ...).
    lipschitz = math.hypot(10 * math.pi, 10 * math.pi, 20, 10, 5)

    def __init__(self, dimension: int = 10, noise: float = 1) -> None:
        self.dimension = checked_columns(dimension, 5)
        self.noise = number("noise", noise, most=_LARGEST_SETTING)
        self.description = (
            f"Friedman's first function {in_dimensions(self.dimension)}, with noise of variance "
            f"{self.noise:g}"
        )

    def function(self, X: Floats) -> Floats:
        a, b, c, d, e = X[:, :5].T
        return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
