"""Targets that their rows' neighbors do not bear out."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers, Mask, error_unit
from vicinal.findings.label_issues.labels import judge_labels, likely_slips
from vicinal.findings.label_issues.records import Doubt
from vicinal.findings.label_issues.survey import Survey
from vicinal.learning.training_set import balancing_weights

_FEWEST_OTHERS = 2
_OUTVOTED = 2
_SLIPS_OF_A_LABEL, _TIMES_THE_OVERALL_RATE = 0.05, 4
_STANDARD_ERRORS = 3
_NEAR, _AROUND = 10, 30
_LEAST_MULTIPLE = 8
_FEW = 0.01


class Doubts(NamedTuple):
    probably_wrong: tuple[Doubt, ...] = ()
    ambiguous: tuple[Doubt, ...] = ()
    far_targets: tuple[Doubt, ...] = ()
    unjudged: int = 0
    test_differs: bool = False


def doubted_labels(survey: Survey, rng: np.random.Generator) -> Doubts:
    fitted, targets = survey.fitted, survey.rows.targets
    n_classes, rows = len(fitted.schema.target.classes), survey.examined
    # The last count, 0, serves the labels that the model does not know.
    sizes = np.bincount(fitted.training.targets, minlength=n_classes + 1)
    rows = rows[sizes[targets[rows]] - ~survey.in_test(rows) >= _FEWEST_OTHERS]
    unjudged = len(survey.examined) - len(rows)
    if not len(rows):
        return Doubts(unjudged=unjudged)
    # Twins with one label are one piece of evidence.
    _, firsts, case = np.unique(survey.answers[rows] * n_classes + targets[rows], True, True)
    lines, labels = survey.answers[rows[firsts]], targets[rows[firsts]]
    judged = judge_labels(labels, targets[survey.indices[lines]], survey.distances[lines], rng)
    chances = _sparing_rare_labels(judged.slip_chance * (judged.favored != labels), labels)
    wrong = np.isin(np.arange(len(labels)), likely_slips(chances))
    in_test = survey.in_test(survey.asked[lines])
    differs = fitted.provenance.split in ("time", "file") and _more_in_test(wrong, in_test)
    wrong &= ~(in_test & differs)
    outvoted = judged.favored_chance >= _OUTVOTED * judged.own_chance
    if fitted.balanced:
        weights = balancing_weights(fitted.training.targets, n_classes)
        lead = judged.favored_chance * weights[judged.favored]
        outvoted &= lead >= judged.own_chance * weights[labels]
    favored = judged.favored[case]
    return Doubts(
        _listed(survey, rows, wrong[case], favored, chances[case]),
        _listed(survey, rows, (outvoted & ~wrong)[case], favored, judged.favored_chance[case]),
        unjudged=unjudged,
        test_differs=differs,
    )


def _sparing_rare_labels(chances: Floats, labels: Integers) -> Floats:
    """Where many of one label's rows look like slips, the columns more likely miss that class."""
    shares = np.bincount(labels, chances) / np.bincount(labels).clip(1)
    believed = max(_SLIPS_OF_A_LABEL, _TIMES_THE_OVERALL_RATE * float(chances.mean()))
    # A slip or two are believed in a class of any size.
    allowed = believed + 2 / np.bincount(labels).clip(1)
    return chances * (allowed / np.maximum(shares, allowed))[labels]


def _more_in_test(wrong: Mask, in_test: Mask) -> bool:
    """Whether test rows are doubted over twice as often as training rows, beyond chance."""
    expected = 2 * (wrong[~in_test].sum() + 1) * in_test.sum() / max(1, (~in_test).sum())
    return bool(wrong[in_test].sum() > 1 + expected + _STANDARD_ERRORS * np.sqrt(expected))


def far_targets(survey: Survey) -> Doubts:
    """Find the targets that miss their neighbors' median by more than the other misses explain."""
    rows, unit = survey.examined, error_unit(survey.rows.targets)
    lines, targets = survey.answers[rows], survey.rows.targets / unit
    around = targets[survey.indices[:, :_AROUND]]
    centers = np.median(around[:, :_NEAR], axis=1)
    misses = targets[rows] - centers[lines]
    if not (missed := np.abs(misses[misses != 0])).size:
        return Doubts()
    # Where nearly every target is met exactly, any miss is far.
    overall = np.median(missed) * (1 if len(missed) > _FEW * len(rows) else _FEW)
    local = np.quantile(np.abs(around - centers[:, None]), 0.8, axis=1) / 2
    # Less is known about a row whose neighbors are far away.
    reach = survey.distances[:, :_NEAR].mean(axis=1)
    usual_reach = np.quantile(reach, 0.9)
    remoteness = np.maximum(1, reach / usual_reach) if usual_reach else 1
    with np.errstate(over="ignore"):
        multiples = np.abs(misses) / (np.maximum(local, overall) * remoteness)[lines]
    # An exponential tail, which is heavier than a Gaussian's, would pass this about once.
    low, high = np.quantile(multiples, [0.75, 0.9])
    fence = max(_LEAST_MULTIPLE, high + (high - low) / np.log(2.5) * np.log(0.1 * len(rows) + 1))
    far = multiples > fence
    # Three neighbors with a like target bear it out.
    gaps = np.abs(around[lines[far]] - targets[rows[far], None])
    far[far] = np.count_nonzero(gaps < np.abs(misses[far, None]) / 4, axis=1) < 3
    return Doubts(far_targets=_listed(survey, rows, far, centers[lines] * unit, multiples))


def _listed(
    survey: Survey, rows: Integers, chosen: Mask, suggestions: NDArray[Any], scores: Floats
) -> tuple[Doubt, ...]:
    order = np.flatnonzero(chosen)[np.argsort(-scores[chosen], kind="stable")]
    return tuple(
        Doubt(survey.row(int(rows[i])), survey.written(suggestions[i]), float(scores[i]), near)
        for i, near in zip(order, survey.neighbors(rows[order]), strict=True)
    )
