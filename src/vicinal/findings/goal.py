"""An error that the user hopes for. This module is quick to import."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from vicinal.base.errors import InputError

Verdict = Literal["reached", "plausible", "unlikely", "unknown"]
Basis = Literal[
    "guarantee",
    "ceiling",
    "test_error",
    "conflict_floor",
    "low_estimate",
    "near_best",
    "near_noise",
    "no_floor",
    "warning",
    "too_few_rows",
]


@dataclass(frozen=True)
class Goal:
    """Whether an error is within reach.

    Attributes
    ----------
    error : float
        The goal, by the model's metric.
    verdict : {"reached", "plausible", "unlikely", "unknown"}
    basis : str
        What decided it. "guarantee", "ceiling" and "conflict_floor" are guarantees.
        "test_error", "low_estimate", "near_best" and "near_noise" are estimates. "no_floor",
        "warning" and "too_few_rows" say why it is unknown.
    guaranteed : bool
    model : {"neighbors", "guess", "linear", "quadratic", "boosting"} or None
        The model that reached it, or came near.
    """

    error: float
    verdict: Verdict
    basis: Basis
    guaranteed: bool = False
    model: str | None = None


def check_goal(goal: object, task: str | None) -> None:
    """Refuse a goal that no error could be compared with. The task may not be known yet."""
    if goal is None:
        return
    wanted = {
        "classification": "a share of wrong answers, such as 0.05 for 5%",
        "regression": "a root mean squared error, in the target's units",
    }.get(task or "", "a share of wrong answers such as 0.05, or a root mean squared error")
    if isinstance(goal, bool) or not isinstance(goal, Real) or not 0 <= float(goal) < math.inf:
        raise InputError(f"The goal must be {wanted}, not {goal!r}.")
    if task == "classification" and (share := float(goal)) >= 1:
        cure = f" For {share:g}%, give {share / 100:g}." if share < 100 else ""
        raise InputError(f"The goal must be a share of wrong answers below 1, not {share:g}.{cure}")
