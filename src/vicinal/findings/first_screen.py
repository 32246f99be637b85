"""What a reader must know, in the order in which it matters."""

from vicinal.base.wording import counted, exact_percent
from vicinal.findings.baselines import show as rivals
from vicinal.findings.best_error import show
from vicinal.findings.best_error.show_goal import goal_sentence
from vicinal.findings.catalog import Findings
from vicinal.findings.confusion import show as confusion
from vicinal.findings.dimension import show as dimension
from vicinal.findings.label_issues import show as review
from vicinal.findings.learning_curve import show as learning_curve
from vicinal.findings.residuals import show as residuals
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Evaluation, describe_error, known_error, measured_error
from vicinal.render.page import Figure, Point
from vicinal.render.text import Line

_MOST_STEPS = 3
_MEASURES = {"error_rate": "wrong", "balanced_error_rate": "balanced error", "rmse": "RMSE"}


def figures(evaluation: Evaluation) -> list[Figure]:
    """The estimate and the bound in large type. A doubtful bound is left to its sentence."""
    guarantee, metric = evaluation.guarantee, evaluation.metric
    if evaluation.reused:
        return []
    # Where repeats flatter the test, the larger error is the one to quote.
    score = max(filter(None, (evaluation.all_rows, evaluation.fresh_rows)), key=lambda s: s.error)
    kind = "test" if score is evaluation.all_rows else "unrepeated test"
    on = f"{_MEASURES[metric]} on {counted(score.rows, f'{kind} {guarantee.unit}')}"
    shown = [Figure(describe_error(metric, score.error), on, "Estimate")]
    if guarantee.bound is not None and not guarantee.warnings:
        bound, what = describe_error(metric, guarantee.bound, upward=True), _MEASURES[metric]
        if guarantee.coverage is not None:
            what = f"off in {exact_percent(guarantee.coverage)} of predictions"
        scope = {
            "new_rows": f"for new {guarantee.unit}s",
            "new_groups": "for a new group, on average",
            "test_period": "for the test period only",
        }[guarantee.scope]
        caption = f"{what} {scope}, with {exact_percent(guarantee.confidence)} confidence"
        shown.append(Figure(f"\N{LESS-THAN OR EQUAL TO} {bound}", caption, "Guarantee"))
    if evaluation.naive_error is not None and evaluation.naive_error < evaluation.guess_error:
        caption = f"{_MEASURES[metric]} if one repeats {evaluation.naive_season}"
        return [*shown, Figure(describe_error(metric, evaluation.naive_error), caption, "Estimate")]
    guess = describe_error(metric, evaluation.guess_error)
    usual = "the mean" if metric == "rmse" else "the commonest class"
    return [*shown, Figure(guess, f"{_MEASURES[metric]} if one always guesses {usual}", "Estimate")]


def points(found: Findings, fitted: Fitted) -> list[Point]:
    return _test_points(fitted.evaluation) + finding_points(found, fitted)


def _test_points(evaluation: Evaluation) -> list[Point]:
    guarantee = evaluation.guarantee
    caveats = [each for each in guarantee.caveats if each not in guarantee.warnings]
    said = measured_error(evaluation)
    return [
        *(Point("Warning", [warning]) for warning in guarantee.warnings),
        Point("Error", [said if evaluation.reused else f"{said} That is an estimate."], "model"),
        Point("Guarantee", [guarantee.sentence + " See the warning." * bool(guarantee.warnings)]),
        *(Point("Known", [known]) for known in [known_error(evaluation)] if known),
        *(Point("Caveat", [caveat]) for caveat in caveats),
    ]


def finding_points(found: Findings, fitted: Fitted) -> list[Point]:
    goal = goal_sentence(found.best_error, fitted)
    curve = learning_curve.headline(found.learning_curve, fitted)
    return [
        Point("Compared", [rivals.headline(found.rivals, fitted)], "rivals"),
        Point("Room left", [show.headline(found.best_error, fitted)], "best_error"),
        *([Point("Goal", [goal], "best_error")] if goal else []),
        Point("More data", [curve], "learning_curve"),
        Point("Next", _next_steps(found, fitted)),
    ]


def as_lines(points: list[Point]) -> list[Line]:
    return [
        ("" if i else point.heading, text) for point in points for i, text in enumerate(point.texts)
    ]


def _next_steps(found: Findings, fitted: Fitted) -> list[str]:
    guarantee = fitted.evaluation.guarantee
    if guarantee.warnings:
        return ["Settle the warning and fit again. Until then, these findings may mislead."]
    # The test has more say than the smaller contest within the training rows.
    overruled = found.best_error.withheld == "no_better_than_guessing" and any(
        each.name == "guess" and each.verdict == "worse" for each in found.rivals.rivals
    )
    unit = "group" if guarantee.by_group else guarantee.unit
    steps = [
        *[f"Collect more {unit}s: the test is too small for a guarantee."]
        * (guarantee.bound is None),
        *(confusion.advice(found.confusion, fitted) if found.confusion else ()),
        *rivals.advice(found.rivals, fitted),
        *review.advice(found.review, fitted),
        *learning_curve.advice(found.learning_curve, fitted),
        *(() if overruled else show.advice(found.best_error, fitted)),
        *(residuals.advice(found.residuals, fitted) if found.residuals else ()),
        *dimension.advice(found.dimension, fitted),
    ]
    check = f"Check the model on later {guarantee.unit}s, with vicinal evaluate."
    return steps[:_MOST_STEPS] or [check]
