"""How many cells a recall needs, and a lower confidence bound on the recall that they give.

The bound is by betting. If values x in [0, 1] have a mean of at most m, a wealth that each
multiplies by 1 - stake + stake * x / m is not expected to grow, so it reaches 1 / delta with a
chance of at most delta (Markov). The bound is the largest m at which it does. Sampling without
replacement only helps (Hoeffding 1963, theorem 4).
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.base.errors import InputError
from vicinal.base.wording import exact_percent, percent

CONFIDENCE = 0.95
_LOG_WEALTH_NEEDED = -math.log(1 - CONFIDENCE)
_STAKES = (0.97, 0.9, 0.75, 0.5, 0.25, 0.1)
_HALVINGS = 40


@dataclass(frozen=True)
class RecallBound:
    """A lower confidence bound on the recall of a search. It prints as one sentence.

    The recall is the share of a query's true k nearest neighbors that the search finds. The bound
    is on its mean over the queries, so a single query can miss more.

    Attributes
    ----------
    asked : float
        The recall that was requested.
    bound : float
        With probability `confidence` over the sampled queries, the mean recall is at least this.
        It is never below `asked`, and it is 1 for an exact search.
    estimate : float
        The mean recall of the `sampled` queries. It counts only the neighbors that the search
        cannot miss, so it can be a little low.
    confidence : float
        0.95, or 1 for an exact search.
    basis : {"queries", "training rows", "exact"}
        What was sampled. With "queries", the bound is for that batch. With "training rows", it is
        for new queries that are drawn independently from the same source as those rows.
    sampled : int
        The number of queries behind the bound.
    k, probes, cells : int
        The number of neighbors, and how many cells (inverted lists) each query searched, out of
        how many. These are 0 for an exact search.
    reason : str
        Why the search was exact, if it was.
    """

    asked: float
    bound: float
    estimate: float
    confidence: float
    basis: Literal["queries", "training rows", "exact"]
    sampled: int = 0
    k: int = 0
    probes: int = 0
    cells: int = 0
    reason: str = ""

    @classmethod
    def exact(cls, asked: float, reason: str) -> "RecallBound":
        return cls(asked, 1.0, 1.0, 1.0, "exact", reason=reason)

    def __str__(self) -> str:
        if self.basis == "exact":
            return f"The search is exact, since {self.reason}."
        least = exact_percent(max(self.asked, math.floor(self.bound * 10_000) / 10_000))
        which = "these queries" if self.basis == "queries" else "queries like the training rows"
        return (
            f"With {exact_percent(self.confidence)} confidence, the search finds at least {least} "
            f"of the {self.k} nearest rows of {which}, on average (an estimated "
            f"{percent(self.estimate)}, from {self.sampled:,} sampled {self.basis})."
        )

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(str(self))


def check_recall(recall: object) -> float | None:
    if recall is None:
        return None
    if isinstance(recall, bool) or not isinstance(recall, Real) or not 0 < float(recall) <= 1:
        raise InputError(
            f"The recall must be above 0 and at most 1, not {recall!r}. For 95%, give 0.95."
        )
    return float(recall)


def sample_sizes(recall: float, queries: int) -> tuple[int, int]:
    """How many queries calibrate, and how many more check. More of them need a smaller margin."""
    per_miss = 1 / (1 - recall)
    checking = math.ceil(max(150, min(max(6 * per_miss, queries / 100), 40 * per_miss)))
    return max(50, checking // 8), checking


def lower_bound(values: Floats, stake: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        won = _growth(values, stake, middle) * len(values) >= _LOG_WEALTH_NEEDED
        low, high = (middle, high) if won else (low, middle)
    return low


def plan_probes(ranks: Integers, recall: float, checking: int, cells: int) -> tuple[int, float]:
    """The fewest cells at which these queries reach the recall, and the stake that suits them.

    `ranks` holds, for each query's true neighbors, the number of cells past which it is found.
    """
    stake = min(_STAKES, key=lambda stake: _fewest(ranks, recall, stake, checking, cells))
    return min(cells, 1 + int(np.quantile(ranks, recall, method="inverted_cdf"))), stake


def check_probes(
    ranks: Integers, recall: float, probes: int, stake: float, cells: int
) -> tuple[int, float, float]:
    """The fewest cells from `probes` up that pass on further queries, their bound and estimate.

    Recall and wealth both grow with the cells. So a wrong pass at any number of cells is a wrong
    pass at the greatest number that falls short, and trying them all costs no confidence.
    """
    passing = _fewest(ranks, recall, stake, len(ranks), cells)
    found = _recalls(ranks, max(probes, passing))
    bound = max(recall, lower_bound(found, stake)) if passing <= probes else recall
    return max(probes, passing), bound, float(found.mean())


def _fewest(ranks: Integers, recall: float, stake: float, count: int, cells: int) -> int:
    def passes(probes: int) -> bool:
        return _growth(_recalls(ranks, probes), stake, recall) * count >= _LOG_WEALTH_NEEDED

    return 1 + bisect_left(range(1, cells), True, key=passes)


def _recalls(ranks: Integers, probes: int) -> Floats:
    return (ranks < probes).mean(axis=1)


def _growth(values: Floats, stake: float, mean: float) -> float:
    return float(np.log(1 - stake + stake * values / mean).mean())
