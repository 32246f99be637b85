"""Experiments as text and plots. Importing a module here registers its records."""

from vicinal.report.theory.exhibit import describe, plot

__all__ = ["describe", "plot"]
