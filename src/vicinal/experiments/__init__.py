"""Experiments on learning theory. Each returns a record, for `vicinal.describe` and `vicinal.plot`.

In each record, the fields that its docstring does not mention repeat the experiment's arguments or
describe its distribution.
"""

# The search and scikit-learn are imported where they are used, so that a calculator starts quickly.
from vicinal.experiments.nearest.bayes import bayes_rule
from vicinal.experiments.nearest.bias_variance import bias_variance
from vicinal.experiments.nearest.calculators import cover_hart, one_nn_bounds
from vicinal.experiments.nearest.convergence import curse_of_dimensionality, one_nn_convergence
from vicinal.experiments.nearest.grid import hard_grid
from vicinal.experiments.nearest.missing_mass import empty_cells, missing_mass
from vicinal.experiments.nearest.search_cost import search_cost
from vicinal.experiments.vc import dichotomies  # noqa: F401 (it displays the records of `theory`)
from vicinal.experiments.vc.calculators import solve_hoeffding, solve_holdout, solve_vc
from vicinal.experiments.vc.coins import coin_flips
from vicinal.experiments.vc.growth import growth_curves, sauer_counts
from vicinal.experiments.vc.inputs import read_finite_class
from vicinal.experiments.vc.polynomial import polynomial_decay
from vicinal.experiments.vc.vc_gap import vc_gap
from vicinal.experiments.vc.vc_model import vc_model

__all__ = [
    "bayes_rule",
    "bias_variance",
    "coin_flips",
    "cover_hart",
    "curse_of_dimensionality",
    "empty_cells",
    "growth_curves",
    "hard_grid",
    "missing_mass",
    "one_nn_bounds",
    "one_nn_convergence",
    "polynomial_decay",
    "read_finite_class",
    "sauer_counts",
    "search_cost",
    "solve_hoeffding",
    "solve_holdout",
    "solve_vc",
    "vc_gap",
    "vc_model",
]
