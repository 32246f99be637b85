"""Checking the error that the user hopes for. This module is quick to import."""

import math
from numbers import Real

from vicinal.base.errors import InputError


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
