"""Pure mathematics: generalization bounds, hypothesis classes and distributions.

Throughout, `n` is the number of rows, `epsilon` the margin between the sample error and the true
error, and `delta` the probability, over the draw of the rows, that a bound fails. Functions whose
names end in ``_probability``, in ``_epsilon`` or ``_upper``, and in ``_sample_size`` solve one
inequality for each of these. Their results are rounded upward, so that they stay true. With
``log=True``, a probability is given as the natural logarithm of its formula, which neither
underflows nor stops at 1. Each argument is a single number, and `n` is at most 10^18 unless a
function says otherwise.
"""

from vicinal.theory import distributions
from vicinal.theory.bounds.holdout import (
    clopper_pearson_lower,
    clopper_pearson_probability,
    clopper_pearson_sample_size,
    clopper_pearson_upper,
    kl_probability,
    kl_sample_size,
    kl_upper,
    sequential_sample_size,
    sequential_tolerance_bound,
    tolerance_rank,
    tolerance_sample_size,
)
from vicinal.theory.bounds.nearest import (
    cover_hart_lower,
    cover_hart_upper,
    curse_risk_floor,
    curse_sample_threshold,
    knn_limit,
    label_disagreement,
    label_noise_bayes_error,
    missing_mass,
    missing_mass_bound,
    nn_distance_bound,
    one_nn_log10_sample_size,
    one_nn_risk_bound,
    one_nn_risk_given_distance,
    one_nn_sample_size,
)
from vicinal.theory.bounds.uniform import (
    balanced_error_upper,
    hoeffding_epsilon,
    hoeffding_probability,
    hoeffding_sample_size,
    hoeffding_upper,
    vc_epsilon,
    vc_probability,
    vc_sample_size,
)
from vicinal.theory.classes.base import (
    Dichotomies,
    Dichotomy,
    Hypothesis,
    HypothesisClass,
    Shattering,
)
from vicinal.theory.classes.boxes import Intervals, PositiveRays, Rays, Rectangles
from vicinal.theory.classes.convex import ConvexSets
from vicinal.theory.classes.counting import (
    log_polynomial_bounds,
    log_sauer_bound,
    sauer_bound,
    sauer_recursion,
)
from vicinal.theory.classes.custom import ClassifierClass, CustomClass
from vicinal.theory.classes.finite import FiniteClass, sauer_dichotomies, split_by_last_point
from vicinal.theory.classes.half_spaces import HalfSpaces
from vicinal.theory.classes.search import ShatteredSet, find_shattered_set

__all__ = [
    "ClassifierClass",
    "ConvexSets",
    "CustomClass",
    "Dichotomies",
    "Dichotomy",
    "FiniteClass",
    "HalfSpaces",
    "Hypothesis",
    "HypothesisClass",
    "Intervals",
    "PositiveRays",
    "Rays",
    "Rectangles",
    "ShatteredSet",
    "Shattering",
    "balanced_error_upper",
    "clopper_pearson_lower",
    "clopper_pearson_probability",
    "clopper_pearson_sample_size",
    "clopper_pearson_upper",
    "cover_hart_lower",
    "cover_hart_upper",
    "curse_risk_floor",
    "curse_sample_threshold",
    "distributions",
    "find_shattered_set",
    "hoeffding_epsilon",
    "hoeffding_probability",
    "hoeffding_sample_size",
    "hoeffding_upper",
    "kl_probability",
    "kl_sample_size",
    "kl_upper",
    "knn_limit",
    "label_disagreement",
    "label_noise_bayes_error",
    "log_polynomial_bounds",
    "log_sauer_bound",
    "missing_mass",
    "missing_mass_bound",
    "nn_distance_bound",
    "one_nn_log10_sample_size",
    "one_nn_risk_bound",
    "one_nn_risk_given_distance",
    "one_nn_sample_size",
    "sauer_bound",
    "sauer_dichotomies",
    "sauer_recursion",
    "sequential_sample_size",
    "sequential_tolerance_bound",
    "split_by_last_point",
    "tolerance_rank",
    "tolerance_sample_size",
    "vc_epsilon",
    "vc_probability",
    "vc_sample_size",
]
