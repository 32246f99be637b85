"""Pure mathematics: bounds that know nothing of data or models."""

from vicinal.theory.holdout import clopper_pearson_upper, tolerance_rank, tolerance_sample_size
from vicinal.theory.means import balanced_error_upper, hoeffding_upper, kl_upper
from vicinal.theory.sequential import sequential_sample_size, sequential_tolerance_bound

__all__ = [
    "balanced_error_upper",
    "clopper_pearson_upper",
    "hoeffding_upper",
    "kl_upper",
    "sequential_sample_size",
    "sequential_tolerance_bound",
    "tolerance_rank",
    "tolerance_sample_size",
]
