"""Experiments on learning theory. Each gives a plain record, which `vicinal.plot` draws."""

from vicinal.experiments.bayes import bayes_rule
from vicinal.experiments.bounds import solve_hoeffding, solve_holdout, solve_vc
from vicinal.experiments.class_inputs import read_finite_class
from vicinal.experiments.coins import coin_flips
from vicinal.experiments.curse import curse_of_dimensionality
from vicinal.experiments.gaps import vc_gap
from vicinal.experiments.grid import hard_grid
from vicinal.experiments.growth import growth_curves
from vicinal.experiments.linear_bounds import vc_model
from vicinal.experiments.nearest_formulas import cover_hart, one_nn_bounds
from vicinal.experiments.one_nn import one_nn_convergence
from vicinal.experiments.polynomial import polynomial_decay
from vicinal.experiments.sauer import sauer_counts
from vicinal.experiments.tradeoff import bias_variance
from vicinal.experiments.unseen import missing_mass

__all__ = [
    "bayes_rule",
    "bias_variance",
    "coin_flips",
    "cover_hart",
    "curse_of_dimensionality",
    "growth_curves",
    "hard_grid",
    "missing_mass",
    "one_nn_bounds",
    "one_nn_convergence",
    "polynomial_decay",
    "read_finite_class",
    "sauer_counts",
    "solve_hoeffding",
    "solve_holdout",
    "solve_vc",
    "vc_gap",
    "vc_model",
]
