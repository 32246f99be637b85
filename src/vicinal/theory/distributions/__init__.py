"""Distributions whose Bayes rule, best error and smoothness are known, for experiments."""

from vicinal.theory.distributions.catalog import NAMES, named
from vicinal.theory.distributions.cube import Checkerboard, FlippedRule, LinearEta, Wave
from vicinal.theory.distributions.curves import Friedman, SineCurve
from vicinal.theory.distributions.gaussians import (
    ScaledGaussians,
    SimplexGaussians,
    TwoGaussians,
    XorGaussians,
)
from vicinal.theory.distributions.interface import Classification, Distribution, Regression
from vicinal.theory.distributions.points import Discrete, Grid
from vicinal.theory.distributions.variations import with_irrelevant_columns, with_label_noise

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
