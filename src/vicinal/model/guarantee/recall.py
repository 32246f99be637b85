"""Setting a threshold that is guaranteed to find a share of one class.

Held-out training rows fix the candidate thresholds. The class's test rows choose the highest one
whose misses are bounded, with half of the risk, and the other test rows bound the false alarms with
the other half. Since the test rows chose it, every other bound divides its risk by the candidates.
A recall of 90% at 95% confidence needs 36 independent test rows of the class, or 466 in a period.
"""

import math
from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, exact_percent, option, shortened
from vicinal.data.dataset import Features, Target
from vicinal.learning.decision import NEVER, Decision, scores
from vicinal.learning.predictor import Answers, Predictor
from vicinal.model.guarantee.certify import Tested, error_bound
from vicinal.model.guarantee.records import RecallGuarantee
from vicinal.model.guarantee.trials import Trial
from vicinal.model.guarantee.uncertainty import held_out_answers
from vicinal.model.split.groups import count_groups
from vicinal.model.split.holdout import Split
from vicinal.model.split.plan import SplitPlan

_HELD_OUT_ROWS = 3000
_ROOM, _LARGER_TEST, _TEST_SIZES = 3, 0.4, 2
_FALSE_ALARM_RATES = np.geomspace(1, 1 / _HELD_OUT_ROWS, 250)
_SHARES = np.linspace(0.02, 0.5, 25)


class RecallGoal(NamedTuple):
    """To find the share `recall` of the class `sought`, with a `risk` for each of two bounds."""

    sought: int
    recall: float
    risk: float

    def with_enough_test_rows(self, plan: SplitPlan) -> SplitPlan:
        """Test on more rows if the class is scarce. A test that allows no miss flags almost all."""
        (kind, training, test), targets = plan.split, plan.data.examples.targets
        usual = np.mean(targets == self.sought) * len(test)
        if kind != "random" or usual >= _ROOM * math.log(self.risk) / math.log(self.recall):
            return plan
        more = int(_LARGER_TEST * len(targets)) - len(test)
        return replace(plan, split=Split(kind, training[more:], np.r_[test, training[:more]]))

    def check(self, trial: Trial, target: Target) -> None:
        """Refuse a recall that the test rows could not show even if the model found them all."""
        if trial.reused or trial.refusal:
            raise InputError(
                f"A recall can only be guaranteed on test {trial.unit}s that are new to the model. "
                f"Give others to {option('test')}, or leave out {option('min_recall')}."
            )
        sought = np.flatnonzero(trial.examples.targets == self.sought)
        rows, groups = trial.with_and_without_duplicates(sought)[-1], trial.groups
        count = len(rows) if groups is None else count_groups(groups[rows])
        evidence = 2 * (1 - self.recall) ** 2 if trial.ordered else -math.log(self.recall)
        if count < (needed := math.ceil(-math.log(self._risk_of_misses(trial)) / evidence)):
            unit, label = trial.unit if groups is None else "group", target.classes[self.sought]
            cure = f"Ask for a lower recall or confidence, or add {trial.unit}s of that class."
            if trial.group is None and (groups is not None or trial.ordered):
                cure += f" {option('split', 'random')} takes the {trial.unit}s as independent."
            raise InputError(
                f"A guaranteed recall of {exact_percent(self.recall)} needs {needed:,} independent "
                f"test {unit}s of the class {shortened(repr(label))}, and the test has "
                f"{counted(count, unit)}. {cure}"
            )

    def decision(self, predictor: Predictor, plan: SplitPlan, trial: Trial) -> Decision:
        """Misses only grow with the threshold, so the candidates are tested in a fixed sequence."""
        with progress.task("Setting the threshold"):
            candidates = self._candidates(replace(predictor, search=None), plan)
            is_sought = trial.examples.targets == self.sought
            rows, own = trial.examples.features.take(is_sought), np.zeros(len(is_sought))
            own[is_sought] = self._scores(predictor, rows, predictor.answer(rows, with_shares=True))

        def fails(threshold: float) -> bool:
            misses = error_bound(own < threshold, is_sought, trial, self._risk_of_misses(trial))
            return misses > 1 - self.recall

        # The first is 0, which flags every row and so needs no test.
        threshold = candidates[bisect_left(candidates, True, 1, key=fails) - 1]
        return Decision((), self.sought, float(threshold), _TEST_SIZES * len(candidates))

    def guarantee(self, tested: Tested, trial: Trial, candidates: int) -> RecallGuarantee:
        flagged, is_sought = tested.answers == self.sought, trial.examples.targets == self.sought
        # If the other rows may depend on those that set the threshold, allow for every candidate.
        are_independent = trial.groups is None and not (trial.ordered or trial.is_bounded_twice)
        risk = self.risk / (1 if are_independent else candidates)
        return RecallGuarantee(
            tested.target.classes[self.sought],
            self.recall,
            float(flagged[is_sought].mean()),
            float(flagged[~is_sought].mean()) if not is_sought.all() else 0.0,
            error_bound(flagged, ~is_sought, trial, risk),
        )

    def _risk_of_misses(self, trial: Trial) -> float:
        """In a period, the rows' own past decides which threshold is the first that is too high."""
        return self.risk / (len(_FALSE_ALARM_RATES) + len(_SHARES) + 2 if trial.ordered else 1)

    def _candidates(self, predictor: Predictor, plan: SplitPlan) -> Floats:
        """Rising thresholds that no test row has shaped. False alarms fall by small steps."""
        others = [
            self._scores(voting, asked.features, answers)[asked.targets != self.sought]
            for voting, asked, answers in held_out_answers(
                predictor, plan.separation, _HELD_OUT_ROWS, plan.seed
            )
        ]
        known = np.concatenate([[1], *others])  # which is then never empty
        levels = np.quantile(known, 1 - _FALSE_ALARM_RATES, method="lower")
        return np.unique(np.r_[0, np.nextafter(levels.clip(max=1), NEVER), _SHARES, NEVER])

    def _scores(self, predictor: Predictor, rows: Features, answers: Answers) -> Floats:
        """A row that the vote itself gives to the class passes every threshold."""
        shares = predictor.unweighted_shares(answers)[:, self.sought]
        own = scores(shares, predictor.class_margins(rows, self.sought))
        return np.where(answers.values == self.sought, np.inf, own)
