"""Regression on rows that are uniform in the unit cube."""

import math

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.base.checks import number
from vicinal.theory.distributions.interface import Regression, Uniform, columns, in_dimensions

_LARGEST = 1e12


class SineCurve(Uniform, Regression):
    """The target is ``sin(2 * pi * waves * x)`` plus noise, in one dimension.

    Parameters
    ----------
    noise : float, default=0.1
        The noise's variance.
    waves : float, default=1

    Examples
    --------
    >>> SineCurve().mean([[0.25]]).tolist()
    [1.0]
    """

    dimension = 1

    def __init__(self, noise: float = 0.1, waves: float = 1) -> None:
        self.noise = number("noise", noise, most=_LARGEST)
        self.waves = number("waves", waves, most=_LARGEST)
        self.description = f"a sine curve with noise of variance {self.noise:g}"
        self.lipschitz = 2 * math.pi * self.waves

    def function(self, X: Floats) -> Floats:
        return np.sin(2 * np.pi * self.waves * X[:, 0])


class Friedman(Uniform, Regression):
    """Friedman's first function (1991) of five columns, plus noise. Further columns do not matter.

    The mean target is 10 sin(pi x1 x2) + 20 (x3 - 1/2)^2 + 10 x4 + 5 x5.

    Parameters
    ----------
    dimension : int, default=10
    noise : float, default=1
        The noise's variance.

    Examples
    --------
    >>> Friedman(5).mean([[1, 0.5, 0.5, 1, 1]]).tolist()
    [25.0]
    """

    # The length of the gradient where it is steepest in the cube, at (1, 1, 0, ...).
    lipschitz = math.hypot(10 * math.pi, 10 * math.pi, 20, 10, 5)

    def __init__(self, dimension: int = 10, noise: float = 1) -> None:
        self.dimension, self.noise = columns(dimension, 5), number("noise", noise, most=_LARGEST)
        self.description = (
            f"Friedman's first function {in_dimensions(self.dimension)}, with noise of variance "
            f"{self.noise:g}"
        )

    def function(self, X: Floats) -> Floats:
        a, b, c, d, e = X[:, :5].T
        return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e
