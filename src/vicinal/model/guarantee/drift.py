"""Testing a model's own guarantee on later rows, validly however often that is done.

The test is a mixture of bets that the rate of mistakes exceeds the bound. If it does not, and the
rows or groups are independent, then by Ville's inequality the wealth ever reaches 1 / delta with a
chance of at most delta. The rows' order is ignored, so a long good past dilutes a recent change.
"""

from collections.abc import Iterator

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, Mask
from vicinal.base.wording import quantity, shortened
from vicinal.data.dataset import Target
from vicinal.model.guarantee.records import BoundCheck, Evaluation
from vicinal.model.guarantee.trials import Trial
from vicinal.model.split.groups import group_means, members

# Each bet is that the odds of a mistake have grown by a ratio. Most of the stake is on a rise that
# a few hundred rows can show, and the rest on the small rises that only many rows can.
_ODDS_RATIOS = np.array([16, 4, 2.2, 1.5, 1.2, 1.1, 1.05, 1.02])
_STAKES = np.array([0.05, 0.15, 0.5, 0.15, 0.06, 0.04, 0.03, 0.02])
_BISECTIONS = 30


def anytime_lower_bound(losses: Floats, delta: float) -> float:
    """Bound the mean of independent losses in [0, 1] from below, at every sample size at once."""
    values, counts = np.unique(losses, return_counts=True)
    gains = np.log1p(np.outer(_ODDS_RATIOS - 1, values)) @ counts + np.log(_STAKES)
    low, high = 0.0, 1.0
    for _ in range(_BISECTIONS):
        mean = (low + high) / 2
        wealth = np.logaddexp.reduce(gains - len(losses) * np.log1p((_ODDS_RATIOS - 1) * mean))
        low, high = (mean, high) if wealth >= -np.log(delta) else (low, mean)
    return low


def check_guarantee(
    own: Evaluation, answers: Array, trial: Trial, target: Target, delta: float
) -> tuple[BoundCheck, ...]:
    """Test each promise of the model's `own` test on the trial's rows. They share the risk."""
    promises = [] if trial.reused else list(_promises(own, answers, trial.examples.targets, target))
    checks = []
    for subject, most, failed, strata in promises:
        risk = delta / len(promises) / len(strata)
        least = np.mean([_least_rate(failed, rows, trial, risk) for rows in strata])
        checks.append(BoundCheck(subject, most, float(least)))
    return tuple(checks)


def _promises(
    own: Evaluation, answers: Array, truth: Array, target: Target
) -> Iterator[tuple[str, float, Mask, list[Integers]]]:
    """What is bounded, its bound, the rows that fail, and the strata whose rates are averaged."""
    guarantee, everyone, none = own.guarantee, [np.arange(len(truth))], np.arange(0)
    if guarantee.bound is None or guarantee.warnings:
        return
    if guarantee.coverage is not None:
        subject = f"share of errors above {quantity(guarantee.bound, upward=True)}"
        failed = np.abs(answers - truth) > guarantee.bound
        yield subject, round(1 - guarantee.coverage, 12), failed, everyone
        return
    wrong, by_class = answers != truth, members(truth)
    if guarantee.kind == "balanced_error_rate":
        classes = [by_class.get(each, none) for each in range(len(target.classes))]
        yield "balanced error", guarantee.bound, wrong, classes
    else:
        yield "error", guarantee.bound, wrong, everyone
    if recall := own.recall:
        rows = by_class.get(target.classes.index(recall.label), none)
        subject = f"share of {shortened(repr(recall.label))} that is missed"
        yield subject, round(1 - recall.least, 12), wrong, [rows]


def _least_rate(failed: Mask, rows: Integers, trial: Trial, delta: float) -> float:
    """A group makes one bet. The lesser bound holds whether or not duplicates are copies."""
    samples = trial.with_and_without_duplicates(rows)
    if not all(map(len, samples)):
        return 0.0
    groups = np.arange(len(failed)) if trial.groups is None else trial.groups
    return min(anytime_lower_bound(group_means(failed[s], groups[s]), delta) for s in samples)
