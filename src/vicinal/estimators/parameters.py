"""The values that each parameter of the neighbors estimators may take, in scikit-learn's form."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, TypeVar

from sklearn.metrics import DistanceMetric
from sklearn.utils._param_validation import Interval, StrOptions

from vicinal.estimators.metric_choice import METRIC_NAMES
from vicinal.learning.votes import TIE_BREAKS, WEIGHTINGS

_Class = TypeVar("_Class", bound=type[Any])

MODES = ("connectivity", "distance")
COUNT = Interval(Integral, 1, None, closed="left")

CONSTRAINTS: dict[str, list[Any]] = {
    "algorithm": [StrOptions({"auto", "ball_tree", "kd_tree", "brute"})],
    "class_weight": [dict, list, StrOptions({"balanced"}), None],
    "contamination": [StrOptions({"auto"}), Interval(Real, 0, 0.5, closed="right")],
    "include_ties": ["boolean"],
    "leaf_size": [COUNT],
    "max_neighbors": [COUNT],
    "metric": [StrOptions(METRIC_NAMES), callable, DistanceMetric],
    "metric_params": [dict, None],
    "mode": [StrOptions(set(MODES))],
    "n_jobs": [COUNT, Interval(Integral, None, -1, closed="right"), None],
    "n_neighbors": [COUNT, None],
    "novelty": ["boolean"],
    "outlier_label": [Integral, str, "array-like", None],
    "p": [Interval(Real, 0, None, closed="right"), None],
    "radius": [Interval(Real, 0, None, closed="both"), None],
    "search_recall": [Interval(Real, 0, 1, closed="right"), None],
    "tie_break": [StrOptions(set(TIE_BREAKS))],
    "weights": [StrOptions(set(WEIGHTINGS)), callable, None],
}


def constrained(**own: list[Any]) -> Callable[[_Class], _Class]:
    """Have `fit` check each parameter of a class, by its `own` constraints or the usual ones."""

    def decorate(kind: _Class) -> _Class:
        known = CONSTRAINTS | own
        kind._parameter_constraints = {name: known[name] for name in kind._get_param_names()}
        return kind

    return decorate


def store_parameters(arguments: dict[str, Any]) -> None:
    """Keep a constructor's `locals()` as attributes, unchanged, as scikit-learn requires."""
    for name, value in arguments.items():
        if name != "self":
            setattr(arguments["self"], name, value)
