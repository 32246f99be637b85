"""The record of what is known about the best possible error."""

from dataclasses import dataclass
from typing import Literal

from vicinal.findings.best_error.conflicts import ConflictFloor
from vicinal.findings.best_error.contest import Contender
from vicinal.findings.goal import Goal
from vicinal.model.guarantee.records import Metric

Withheld = Literal[
    "reused",
    "dependent",
    "time_order",
    "groups_unknown",
    "constant_target",
    "too_few_rows",
    "no_better_than_guessing",
    "still_falling",
    "maybe_falling",
    "near_zero",
]


@dataclass(frozen=True)
class Candidate:
    """One kind of model's estimated `error` on training rows that it did not learn from.

    `quarter_error` is the same with a quarter of the rows to learn from, where that was needed.
    """

    name: Contender
    error: float
    quarter_error: float | None = None


@dataclass(frozen=True)
class Lowest:
    """The `model` with the lowest test `error`, beside the neighbors' `own_error` on the same rows.

    It is an estimate, and as the least of several a slightly optimistic one.
    """

    model: str
    error: float
    own_error: float
    without_repeats: bool


@dataclass(frozen=True)
class BestError:
    """What is known of the least error that any model could have with these columns.

    Attributes
    ----------
    metric : {"error_rate", "balanced_error_rate", "rmse"}
    candidates : tuple of Candidate
        Empty if the training rows allow no cross-validation.
    compared_rows : int
        The training rows among which they were compared: all, or a sample.
    best_model : {"neighbors", "linear", "quadratic", "boosting"}
        Chosen on the training rows. It is "neighbors", the model itself, unless another leads.
    best_error, best_fresh_error : float or None
        Its estimated error on all test rows and, where some repeat, on the others.
    ceiling : float or None
        An error that is guaranteed to be achievable. Where another model leads, it is the lesser
        of that one's bound and the neighbors', each at half the risk.
    ceiling_model : {"neighbors", "linear", "quadratic", "boosting"}
        The model that achieves it.
    no_ceiling : {"regression", "no_bound"} or None
    conflict_floor : ConflictFloor or None
        None for regression.
    low_estimate : float or None
        An error that no model is likely to get much below. An estimate, and no bound.
    noise_floor : float or None
        For regression, the noise's standard deviation by the Gamma test. An estimate, given only
        beside `low_estimate`, and only if the test is steady.
    withheld : str or None
        Why there is no `low_estimate`: "reused", "dependent", "time_order", "groups_unknown",
        "constant_target", "too_few_rows", "no_better_than_guessing", "still_falling",
        "maybe_falling" or "near_zero".
    lowest : Lowest or None
        None if the test rows were reused.
    goal : Goal or None
    """

    metric: Metric
    candidates: tuple[Candidate, ...] = ()
    compared_rows: int = 0
    best_model: Contender = "neighbors"
    best_error: float | None = None
    best_fresh_error: float | None = None
    ceiling: float | None = None
    ceiling_model: Contender = "neighbors"
    no_ceiling: Literal["regression", "no_bound"] | None = None
    conflict_floor: ConflictFloor | None = None
    low_estimate: float | None = None
    noise_floor: float | None = None
    withheld: Withheld | None = None
    lowest: Lowest | None = None
    goal: Goal | None = None
