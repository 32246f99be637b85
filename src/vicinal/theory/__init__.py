"""Pure mathematics: bounds that know nothing of data or models."""

from vicinal.theory.holdout import clopper_pearson_upper, tolerance_rank, tolerance_sample_size

__all__ = ["clopper_pearson_upper", "tolerance_rank", "tolerance_sample_size"]
