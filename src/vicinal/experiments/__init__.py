"""Experiments on learning theory. Each gives a plain record, which `vicinal.plot` draws."""

from vicinal.experiments.bounds import solve_hoeffding, solve_holdout, solve_vc
from vicinal.experiments.coins import coin_flips
from vicinal.experiments.gaps import vc_gap
from vicinal.experiments.linear_bounds import vc_model
from vicinal.experiments.polynomial import polynomial_decay

__all__ = [
    "coin_flips",
    "polynomial_decay",
    "solve_hoeffding",
    "solve_holdout",
    "solve_vc",
    "vc_gap",
    "vc_model",
]
