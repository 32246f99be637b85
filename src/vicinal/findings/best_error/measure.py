"""How low the error of any model could be: a ceiling, two floors, and the user's goal."""

from dataclasses import replace

import numpy as np

from vicinal import theory
from vicinal.base import progress
from vicinal.base.arrays import Floats
from vicinal.findings.baselines.measure import (
    Rivals,
    bound_of,
    scored,
    seems_dependent,
    unrepeated_rows,
)
from vicinal.findings.baselines.models import one_quiet_thread
from vicinal.findings.best_error.conflicts import conflict_floor
from vicinal.findings.best_error.contest import FEWEST_ROWS, Contest
from vicinal.findings.best_error.noise import noise_variance
from vicinal.findings.best_error.records import BestError as BestError
from vicinal.findings.best_error.records import Candidate, Lowest, Withheld
from vicinal.findings.best_error.verdict import judge_goal, tested_errors
from vicinal.findings.goal import check_goal
from vicinal.findings.study import Study
from vicinal.model.guarantee.records import Metric

STILL_FALLING = 1.15
_CLEARLY = 0.1
_FEWEST_MISTAKES = 5
_NEGLIGIBLE_SHARE = 1e-4
_LOOSEST_NOISE = 0.25


def best_possible(study: Study, rivals: Rivals, goal: float | None = None) -> BestError:
    """Bound and estimate the best possible error, and judge the `goal` if there is one."""
    fitted = study.fitted
    check_goal(goal, fitted.schema.target.task)
    record = BestError(rivals.metric, withheld=_known_obstacle(study))
    contest = None
    if record.withheld in (None, "dependent", "time_order"):
        with progress.task("Estimating the best possible error"), one_quiet_thread():
            if not fitted.groups_unknown and len(fitted.training) >= FEWEST_ROWS:
                contest = Contest(study)
            if contest is None or contest.is_too_small:
                record = replace(record, withheld=record.withheld or "too_few_rows")
            else:
                record = _with_contest(record, study, contest, rivals)
    record = _with_ceiling(record, study, rivals, contest)
    record = replace(record, lowest=_lowest(record, rivals))
    if rivals.metric != "rmse":
        record = replace(record, conflict_floor=conflict_floor(study))
    return record if goal is None else replace(record, goal=judge_goal(goal, record, rivals, study))


def _lowest(record: BestError, rivals: Rivals) -> Lowest | None:
    chosen = record.best_fresh_error if rivals.is_flattered else record.best_error
    tested = rivals.fair_errors | {record.best_model: chosen}
    errors = {name: error for name, error in tested.items() if error is not None}
    if not errors:
        return None
    name = min(errors, key=errors.__getitem__)
    return Lowest(name, errors[name], errors["neighbors"], rivals.is_flattered)


def _known_obstacle(study: Study) -> Withheld | None:
    fitted = study.fitted
    obstacles: dict[Withheld, bool] = {
        "reused": fitted.evaluation.reused,
        "constant_target": bool(np.all(fitted.training.targets == fitted.training.targets[0])),
        "time_order": fitted.evaluation.guarantee.scope == "test_period",
        "dependent": seems_dependent(fitted),
        "groups_unknown": fitted.groups_unknown,
    }
    return next((name for name, applies in obstacles.items() if applies), None)


def _with_contest(record: BestError, study: Study, contest: Contest, rivals: Rivals) -> BestError:
    def error(losses: Floats) -> float:
        mean = contest.mean(losses)
        return mean**0.5 * contest.unit if record.metric == "rmse" else mean

    losses = {name: contest.losses(name) for name in contest.contenders}
    record = replace(
        record,
        candidates=tuple(Candidate(name, error(each)) for name, each in losses.items()),
        compared_rows=len(contest.bench.rows),
        best_model=contest.choose(losses),
    )
    best = min(losses.values(), key=contest.mean)
    if record.withheld:
        return record
    if not contest.clearly_beats_guessing(best):
        return replace(record, withheld="no_better_than_guessing")
    if _is_near_zero(contest, best, record.metric):
        return replace(record, withheld="near_zero")
    fewer, level = {}, STILL_FALLING * contest.mean(best)
    # One model that does about as well on a quarter settles it, so the slowest goes last.
    for name in (*contest.contenders[1:], "neighbors"):
        fewer[name] = contest.losses(name, fewer=True)
        if contest.mean(fewer[name]) <= level:
            break
    both = (
        Candidate(name, error(losses[name]), error(fewer[name]) if name in fewer else None)
        for name in losses
    )
    record, quarter = replace(record, candidates=tuple(both)), min(fewer.values(), key=contest.mean)
    if contest.mean(quarter) > level:
        is_clear = contest.differ(quarter, best, _CLEARLY)
        return replace(record, withheld="still_falling" if is_clear else "maybe_falling")
    return _with_floor(record, study, contest, best, rivals)


def _is_near_zero(contest: Contest, best: Floats, metric: Metric) -> bool:
    if metric == "rmse":
        return contest.mean(best) < _NEGLIGIBLE_SHARE * contest.mean(contest.losses("guess"))
    return bool(best.sum() < _FEWEST_MISTAKES)


def _with_floor(
    record: BestError, study: Study, contest: Contest, best: Floats, rivals: Rivals
) -> BestError:
    """Take the best model to be no worse than 1-NN with unlimited rows, and invert that limit."""
    # The tested models had more rows, and their natural repeats. No floor may lie above them.
    errors = [rivals.error, rivals.fresh_error]
    errors += [error for each in rivals.rivals for error in (each.error, each.fresh_error)]
    tested = min(each for each in errors if each is not None)
    tested = float(np.square(tested / contest.unit)) if record.metric == "rmse" else tested
    least = min(contest.ends(best)[0], tested)
    unflattered = min(tested_errors(record, rivals).values()) / contest.unit
    # A sample can level off where all the rows do not.
    is_sample = record.compared_rows < len(study.fitted.training)
    if is_sample and contest.ends(best)[0] > STILL_FALLING * _most_loss(unflattered, study):
        return replace(record, withheld="still_falling")
    if not least:
        return replace(record, withheld="near_zero" if not tested else "too_few_rows")
    if record.metric != "rmse":
        return replace(record, low_estimate=theory.cover_hart_lower(least, contest.n_classes))
    # With unlimited rows, 1-NN's squared error is twice the noise.
    noise, doubt = noise_variance(study, contest.unit)
    low, most = least / 2, min(contest.mean(best), unflattered * unflattered)
    if not doubt <= _LOOSEST_NOISE * most:
        return replace(record, low_estimate=low**0.5 * contest.unit)
    if noise <= 2 * doubt:
        return replace(record, withheld="near_zero")
    return replace(
        record,
        low_estimate=min(low, noise - 2 * doubt) ** 0.5 * contest.unit,
        noise_floor=min(noise, most) ** 0.5 * contest.unit,
    )


def _most_loss(error: float, study: Study) -> float:
    """A test's mean loss, plus about two standard errors."""
    n = max(1, len(study.independent_test_rows))
    if study.fitted.evaluation.metric == "rmse":
        return error * error * (1 + 2 * (2 / n) ** 0.5)
    return error + 2 * (error / n) ** 0.5


def _with_ceiling(
    record: BestError, study: Study, rivals: Rivals, contest: Contest | None
) -> BestError:
    fitted, own = study.fitted, study.fitted.evaluation.guarantee.bound
    scores = {r.name: (r.error, r.fresh_error, r.half_risk_bound) for r in rivals.rivals}
    if record.best_model == "neighbors":
        error, fresh, bound = rivals.error, rivals.fresh_error, own
    elif record.best_model == "quadratic" and contest:
        with one_quiet_thread():
            rule = contest.bench.train("quadratic", np.arange(record.compared_rows))
            answers = contest.bench.answer(rule, fitted.test.features)
        error, fresh, _ = scored(fitted, answers, unrepeated_rows(fitted))
        bound = bound_of(fitted, answers, 2)
    else:
        error, fresh, bound = scores[record.best_model]
    record = replace(record, best_error=error, best_fresh_error=fresh)
    if record.metric == "rmse":
        return replace(record, no_ceiling="regression")
    if bound is None or own is None or fitted.evaluation.guarantee.warnings:
        return replace(record, no_ceiling="no_bound")
    if record.best_model != "neighbors":
        # The test rows choose the lesser of two bounds, so each may take only half of the risk.
        own = max(own, bound_of(fitted, study.test_answers.values, 2) or 1.0)
    if bound < own:
        return replace(record, ceiling=bound, ceiling_model=record.best_model)
    return replace(record, ceiling=own)
