"""Experiments as text and plots. Importing a module here registers its records."""

from vicinal.report.theory import bounds, coins, polynomial, vc_gap, vc_model  # noqa: F401
from vicinal.report.theory.exhibit import describe, plot

__all__ = ["describe", "plot"]
