"""Setting a threshold that is guaranteed to find a share of one class. See docs/decisions.md."""

import math
from bisect import bisect_left
from dataclasses import replace

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Floats
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, exact_percent, option, shortened
from vicinal.data.dataset import Features, Target
from vicinal.learning.decision import NEVER, Decision, scores
from vicinal.learning.predictor import Answers, Predictor
from vicinal.model.guarantee.certify import error_bound
from vicinal.model.guarantee.records import RecallGuarantee
from vicinal.model.guarantee.trials import Trial
from vicinal.model.guarantee.uncertainty import held_out_answers
from vicinal.model.split.groups import Separation, count_groups
from vicinal.model.split.holdout import Split
from vicinal.model.split.plan import SplitPlan

_HELD_OUT_ROWS = 3000
_ROOM, _LARGER_TEST, _TEST_SIZES = 3, 0.4, 2
_FALSE_ALARM_RATES = np.geomspace(1, 1 / _HELD_OUT_ROWS, 250)
_SHARES = np.linspace(0.02, 0.5, 25)


def with_room_for_recall(plan: SplitPlan, sought: int, recall: float, delta: float) -> SplitPlan:
    """Test on more rows if the class is scarce. A test that allows no miss flags almost all."""
    (kind, training, test), targets = plan.split, plan.data.examples.targets
    usual = np.mean(targets == sought) * len(test)
    if kind != "random" or usual >= _ROOM * math.log(delta / 2) / math.log(recall):
        return plan
    more = int(_LARGER_TEST * len(targets)) - len(test)
    return replace(plan, split=Split(kind, training[more:], np.r_[test, training[:more]]))


def check_enough_rows(
    trial: Trial, target: Target, sought: int, recall: float, delta: float
) -> None:
    """Refuse a recall that the test rows could not show even if the model found them all."""
    if trial.reused or trial.refusal:
        raise InputError(
            f"A recall can only be guaranteed on test {trial.unit}s that are new to the model. "
            f"Give others to {option('test')}, or leave out {option('min_recall')}."
        )
    rows = trial.fresh if trial.is_bounded_twice else np.arange(len(trial.examples))
    rows = rows[trial.examples.targets[rows] == sought]
    count = len(rows) if trial.groups is None else count_groups(trial.groups[rows])
    evidence = 2 * (1 - recall) ** 2 if trial.ordered else -math.log(recall)
    if count < (needed := math.ceil(-math.log(_risk_of_misses(trial, delta)) / evidence)):
        units = f"{trial.unit}s of" if trial.groups is None else "groups that hold"
        are_guessed = trial.group is None and (trial.groups is not None or trial.ordered)
        other = f" {option('split', 'random')} takes the {trial.unit}s as independent."
        raise InputError(
            f"A guaranteed recall of {exact_percent(recall)} needs {needed:,} independent test "
            f"{units} the class {shortened(repr(target.classes[sought]))}, and the test has "
            f"{counted(count, trial.unit if trial.groups is None else 'group')}. "
            f"Ask for a lower recall or confidence, or add {trial.unit}s of that class."
            + other
            * are_guessed
        )


def recall_decision(
    predictor: Predictor,
    separation: Separation,
    trial: Trial,
    sought: int,
    recall: float,
    delta: float,
    seed: int,
) -> Decision:
    """Take the highest threshold whose misses are bounded, with half of the risk.

    Misses only grow with the threshold, so this is a test of the candidates in a fixed sequence.
    """
    with progress.task("Setting the threshold"):
        candidates = _candidates(predictor, separation, sought, seed)
        is_sought = trial.examples.targets == sought
        rows, own = trial.examples.features.take(is_sought), np.zeros(len(is_sought))
        answers = predictor.answer(rows, with_shares=True)
        own[is_sought] = _scores(predictor, rows, answers, sought)

    def fails(threshold: float) -> bool:
        risk = _risk_of_misses(trial, delta)
        return error_bound(own < threshold, is_sought, trial, risk) > 1 - recall

    # The first is 0, which flags every row and so needs no test.
    threshold = candidates[bisect_left(candidates, True, 1, key=fails) - 1]
    return Decision((), sought, float(threshold), _TEST_SIZES * len(candidates))


def recall_guarantee(
    answers: Array, trial: Trial, target: Target, decision: Decision, recall: float, delta: float
) -> RecallGuarantee:
    """Bound the false alarms, with the other half of the risk."""
    flagged, is_sought = answers == decision.sought, trial.examples.targets == decision.sought
    # Where the other rows may depend on those that set the threshold, allow for every candidate.
    are_independent = trial.groups is None and not (trial.ordered or trial.is_bounded_twice)
    risk = delta / 2 / (1 if are_independent else decision.candidates)
    return RecallGuarantee(
        target.classes[decision.sought or 0],
        recall,
        float(flagged[is_sought].mean()),
        float(flagged[~is_sought].mean()) if not is_sought.all() else 0.0,
        error_bound(flagged, ~is_sought, trial, risk),
    )


def _risk_of_misses(trial: Trial, delta: float) -> float:
    """In a period, the rows' own past decides which threshold is the first that is too high."""
    return delta / 2 / (len(_FALSE_ALARM_RATES) + len(_SHARES) + 2 if trial.ordered else 1)


def _candidates(predictor: Predictor, separation: Separation, sought: int, seed: int) -> Floats:
    """Rising thresholds that no test row has shaped. False alarms fall by small steps."""
    others = [
        _scores(voting, asked.features, answers, sought)[asked.targets != sought]
        for voting, asked, answers in held_out_answers(
            replace(predictor, search=None), separation, _HELD_OUT_ROWS, seed
        )
    ]
    known = np.concatenate([[1], *others])  # which is then never empty
    levels = np.quantile(known, 1 - _FALSE_ALARM_RATES, method="lower")
    return np.unique(np.r_[0, np.nextafter(levels.clip(max=1), NEVER), _SHARES, NEVER])


def _scores(predictor: Predictor, rows: Features, answers: Answers, sought: int) -> Floats:
    """A row that the vote itself gives to the class passes every threshold."""
    own = scores(
        predictor.unweighted_shares(answers)[:, sought], predictor.class_margins(rows, sought)
    )
    return np.where(answers.values == sought, np.inf, own)
