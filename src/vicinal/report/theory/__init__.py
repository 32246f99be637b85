"""Experiments as text and plots. Importing a module here registers its records."""

from vicinal.report.theory import (  # noqa: F401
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
from vicinal.report.theory.exhibit import describe, plot

__all__ = ["describe", "plot"]
