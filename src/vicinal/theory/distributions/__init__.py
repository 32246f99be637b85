"""Distributions whose Bayes rule, best error and smoothness are known, for experiments."""

from vicinal.theory.distributions.base import Classification, Distribution, Regression
from vicinal.theory.distributions.catalog import (
    NAMES,
    named,
    with_irrelevant_columns,
    with_label_noise,
)
from vicinal.theory.distributions.cube import (
    Checkerboard,
    FlippedRule,
    Friedman,
    LinearEta,
    SineCurve,
    Wave,
)
from vicinal.theory.distributions.discrete import Discrete, Grid
from vicinal.theory.distributions.gaussians import (
    ScaledGaussians,
    SimplexGaussians,
    TwoGaussians,
    XorGaussians,
)

__all__ = [
    "NAMES",
    "Checkerboard",
    "Classification",
    "Discrete",
    "Distribution",
    "FlippedRule",
    "Friedman",
    "Grid",
    "LinearEta",
    "Regression",
    "ScaledGaussians",
    "SimplexGaussians",
    "SineCurve",
    "TwoGaussians",
    "Wave",
    "XorGaussians",
    "named",
    "with_irrelevant_columns",
    "with_label_noise",
]
