"""How well the probabilities rank the test rows of one class, and whether they come true."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from vicinal import theory
from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers, Mask
from vicinal.base.threads import spans
from vicinal.data.dataset import Label
from vicinal.findings.context import ReportContext
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.scores import class_scores, positive_class

METHOD = """
The scores use all test rows, duplicates too. With more than two classes, the scores for all classes
are macro averages, and the gains follow the class that is sought or costs most, or else the rarest
that has 10 test rows. Rows of equal probability are taken in random order. A threshold that is
picked from the chart has no guarantee.

The calibration chart has a bin for each tenth of probability, merged until each has 10 rows. Its
95% intervals assume independent rows. Miscalibration needs a gap of 5 points or more that a
binomial test on the independent test rows confirms, at the 5% level for all bins together.
"""

TOPS = (0.01, 0.05, 0.1, 0.2, 0.5)
"""Shares of the rows that every gains curve has among its points."""
FEWEST_ROWS = 10
"""In a band, and of a class that is chosen for being rare."""

_RISK, _SIZABLE = 0.05, 0.05
_MOST_PROBABILITIES = 2_000_000
_DOMINANT = 2 / 3
_BANDS, _POINTS = 10, 60
_LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Gains:
    """The cumulative gains of the class `label`, which has this many test `rows`.

    `taken` holds rising shares of all test rows, likeliest first, and `found` the recall at each.
    The model gave this label to `flagged` rows, of which `hits` have it. `scores` has the "auc",
    "average_precision", "precision" and "recall" of this class against all others.
    """

    label: Label
    rows: int
    taken: tuple[float, ...]
    found: tuple[float, ...]
    flagged: int
    hits: int
    scores: dict[str, float]


@dataclass(frozen=True)
class Band:
    """A bin of the calibration chart, with its test `rows` and their mean `probability`.

    `observed` is the share that came true, from `low` to `high` with 95% confidence. `is_off` says
    that the gap is sizable and significant.
    """

    rows: int
    probability: float
    observed: float
    low: float
    high: float
    is_off: bool


@dataclass(frozen=True)
class Ranking:
    """Estimates from the tested model's probabilities on all test `rows`.

    `scores` is as in the model's evaluation: for one class if `is_binary`, and else macro averages,
    of which the AUC and average precision may be absent. `gains` is None unless the test has rows
    of its class and of others. `reliability_of` says whether the `bands` hold that class's
    probability or each row's largest. `bands_tested` is false without enough independent rows.
    """

    rows: int
    is_binary: bool
    scores: dict[str, float]
    gains: Gains | None
    reliability_of: Literal["class", "top_answer"]
    bands: tuple[Band, ...]
    bands_tested: bool


def seeks_one_class(fitted: Fitted) -> bool:
    """Whether finding one class matters more than the error: by a decision, or as it is rare."""
    targets = fitted.training.targets
    if not fitted.schema.target.classes:
        return False
    return bool(
        fitted.predictor.decision or _DOMINANT < np.bincount(targets).max() / len(targets) < 1
    )


def sought_class(fitted: Fitted) -> int:
    """The class that the user looks for, or else the rarest that the test can speak of."""
    classes, decision = fitted.schema.target.classes, fitted.predictor.decision
    if fitted.evaluation.positive is not None:
        return classes.index(fitted.evaluation.positive)
    if decision and decision.sought is not None:
        return decision.sought
    if (positive := positive_class(fitted.training.targets, len(classes), decision)) is not None:
        return positive
    trained, tested = (
        np.bincount(part.targets[part.targets >= 0], minlength=len(classes))
        for part in (fitted.training, fitted.test)
    )
    costs = np.array(decision.costs) if decision else np.ones(len(classes))
    return int(np.lexsort((trained, -tested.clip(max=FEWEST_ROWS), -costs, trained == 0))[0])


def measure_ranking(context: ReportContext) -> Ranking | None:
    """None for regression, and where the model was trained on the test rows."""
    fitted, evaluation = context.fitted, context.fitted.evaluation
    classes, truth = fitted.schema.target.classes, fitted.test.targets
    if not classes or evaluation.reused:
        return None
    sought = sought_class(fitted)
    of_sought, of_truth, largest, likeliest = _probabilities(fitted, sought)
    is_sought, answers = truth == sought, fitted.test_answers
    gains = None
    if 0 < np.count_nonzero(is_sought) < len(truth):
        gains = _gains(classes[sought], of_sought, is_sought, answers == sought)
    # Formats 1 and 2 stored no scores, and a fit leaves some out if there are very many classes.
    is_binary = len(classes) == 2 or evaluation.positive is not None
    scores = dict(gains.scores) if gains and is_binary else {}
    scores |= class_scores(answers, truth, None, sought if is_binary else None)
    if (truth >= 0).any():
        scores["log_loss"] = float(-np.log(of_truth[truth >= 0].clip(_LEAST_PROBABILITY)).mean())
    independent = context.independent_test_rows
    if context.is_ordered or context.seems_dependent:
        independent = independent[:0]
    of_class = gains is not None and (is_binary or seeks_one_class(fitted))
    outcomes = (of_sought, is_sought) if of_class else (largest, likeliest == truth)
    return Ranking(
        len(truth),
        is_binary,
        scores | evaluation.scores,
        gains,
        "class" if of_class else "top_answer",
        _bands(*outcomes, independent),
        len(independent) >= FEWEST_ROWS,
    )


def _probabilities(fitted: Fitted, sought: int) -> Floats:
    """For each test row: the probability of that class, of its own and of the likeliest, and which
    class that is. Only a block of rows at a time has all of its probabilities."""
    predictor, test = fitted.undecided.predictor, fitted.test
    found = np.empty((4, len(test)))
    with progress.task("Checking the probabilities"):
        for block in spans(len(test), max(1, _MOST_PROBABILITIES // len(predictor.target.classes))):
            rows = test.features.take(block)
            every = predictor.probabilities(
                predictor.answer(rows, with_shares=True, nearest_only=True)
            )
            own = every[np.arange(len(every)), test.targets[block]]
            found[:, block] = every[:, sought], own, every.max(axis=1), every.argmax(axis=1)
    return found


def _gains(label: Label, probabilities: Floats, is_sought: Mask, flagged: Mask) -> Gains:
    levels = np.unique(-probabilities, return_inverse=True)[1]
    rows, hits = (np.r_[0, np.bincount(levels, each).cumsum()] for each in (None, is_sought))
    # A rare class's curve rises within the first few rows.
    steps = np.r_[np.geomspace(1 / rows[-1], 1, _POINTS), np.linspace(0, 1, _POINTS), TOPS]
    taken = np.unique(steps)
    found = np.interp(taken, rows / rows[-1], hits / hits[-1])
    pair = np.column_stack([1 - probabilities, probabilities])
    scores = class_scores(flagged.astype(np.intp), is_sought.astype(np.intp), pair, 1)
    del scores["log_loss"]
    curve = tuple(taken.tolist()), tuple(found.tolist())
    point = int(flagged.sum()), int((flagged & is_sought).sum())
    return Gains(label, int(hits[-1]), *curve, *point, scores)


def _bands(probabilities: Floats, came_true: Mask, independent: Integers) -> tuple[Band, ...]:
    """Cut at every tenth, unless that leaves too few rows on either side."""
    tenths = (probabilities * _BANDS).astype(np.intp).clip(0, _BANDS - 1)
    cuts, below = list[int](), 0
    for tenth, count in enumerate(np.bincount(tenths).cumsum(), 1):
        if min(count - below, len(tenths) - count) >= FEWEST_ROWS:
            cuts, below = [*cuts, tenth], count
    places = np.searchsorted(cuts, tenths, "right")

    def band(place: int) -> Band:
        rows, tested = places == place, independent[places[independent] == place]
        said, observed = float(probabilities[rows].mean()), float(came_true[rows].mean())
        is_off = False
        if len(tested) and abs(observed - said) >= _SIZABLE:
            low, high = _interval(came_true[tested], _RISK / (len(cuts) + 1))
            is_off = not low <= probabilities[tested].mean() <= high
        return Band(int(rows.sum()), said, observed, *_interval(came_true[rows], _RISK), is_off)

    return tuple(map(band, range(len(cuts) + 1)))


def _interval(came_true: Mask, risk: float) -> tuple[float, float]:
    counts = int(came_true.sum()), len(came_true), risk / 2
    return theory.clopper_pearson_lower(*counts), theory.clopper_pearson_upper(*counts)
