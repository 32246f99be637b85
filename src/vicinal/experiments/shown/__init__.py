# ruff: noqa: F401
"""Experiments as text and plots. Importing a module here registers its records."""

from vicinal.experiments.shown import (
    bayes,
    bounds,
    coins,
    counts,
    dichotomies,
    dichotomy_panels,
    nearest_formulas,
    one_nn,
    polynomial,
    tradeoff,
    unseen,
    vc_gap,
    vc_model,
)
from vicinal.experiments.shown.exhibit import describe, plot

__all__ = ["describe", "plot"]
