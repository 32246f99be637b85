"""The whole page: its first screen, a section for each finding, and one on the model."""

from dataclasses import replace
from pathlib import PurePath

from vicinal.base.wording import counted, exact_percent
from vicinal.data.dataset import UNNAMED_DATA
from vicinal.findings.finding import Records
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import (
    Evaluation,
    describe_error,
    known_error,
    measured_error,
    result_lines,
)
from vicinal.render.page import Figure, KeyPoint, Page
from vicinal.render.page.content import Method, Section, TableBlock
from vicinal.render.summary import setup_lines, target_name

_MOST_STEPS = 3
_MEASURES = {"error_rate": "wrong", "balanced_error_rate": "balanced error", "rmse": "RMSE"}
_PROTOCOL = (
    "The test rows were set aside first. The distance, the number of neighbors and their weights "
    "were learned from the other rows. The model was then frozen and tested once, and nothing on "
    "this page changed it.",
    "Each guarantee holds singly. Changing the data or the options because of what the test rows "
    "show, and testing on them again, voids it: certify such a model on new rows.",
)


def page_of(records: Records, fitted: Fitted, with_rows: bool) -> Page:
    sections = [
        finding.section(record, fitted, with_rows)
        for finding, record in records.items()
        if record is not None
    ]
    source, evaluation, schema = fitted.provenance.source, fitted.evaluation, fitted.schema
    data = "" if source == UNNAMED_DATA else f" of {_name(source)}"
    subject = target_name(schema)
    if not schema.has_header and schema.target.name not in schema.names:
        subject = (
            f"each {evaluation.guarantee.unit}'s {'class' if schema.target.classes else 'value'}"
        )
    return Page(
        f"Predicting {subject}",
        f"A nearest-neighbor model{data}",
        _figures(evaluation),
        [
            replace(point, texts=[_without_folders(text, fitted) for text in point.texts])
            for point in first_screen(records, fitted)
        ],
        [*sections, _model_section(fitted, with_rows)],
        with_rows,
    )


def first_screen(records: Records, fitted: Fitted, *, test: bool = True) -> list[KeyPoint]:
    """What a reader must know, in the order in which it matters."""
    points = _test_points(fitted.evaluation) if test else []
    for finding, record in records.items():
        if finding.summary and record is not None:
            lines = finding.summary(record, fitted)
            points += [KeyPoint(heading, [text], finding.key) for heading, text in lines]
    return [*points, KeyPoint("Next", _next_steps(records, fitted))]


def _figures(evaluation: Evaluation) -> list[Figure]:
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


def _test_points(evaluation: Evaluation) -> list[KeyPoint]:
    guarantee = evaluation.guarantee
    caveats = [each for each in guarantee.caveats if each not in guarantee.warnings]
    said = measured_error(evaluation)
    return [
        *(KeyPoint("Warning", [warning]) for warning in guarantee.warnings),
        KeyPoint("Error", [said if evaluation.reused else f"{said} That is an estimate."], "model"),
        KeyPoint(
            "Guarantee", [guarantee.sentence + " See the warning." * bool(guarantee.warnings)]
        ),
        *(KeyPoint("Known", [known]) for known in [known_error(evaluation)] if known),
        *(KeyPoint("Caveat", [caveat]) for caveat in caveats),
    ]


def _next_steps(records: Records, fitted: Fitted) -> list[str]:
    guarantee = fitted.evaluation.guarantee
    if guarantee.warnings:
        return ["Settle the warning and fit again. Until then, these findings may mislead."]
    unit = "group" if guarantee.by_group else guarantee.unit
    steps = [f"Collect more {unit}s: the test is too small for a guarantee."]
    steps *= guarantee.bound is None
    for finding in sorted(records, key=lambda each: -each.urgency):
        if finding.advice and records[finding] is not None:
            steps += finding.advice(records[finding], fitted)
    check = f"Check the model on later {guarantee.unit}s, with vicinal evaluate."
    return steps[:_MOST_STEPS] or [check]


def _model_section(fitted: Fitted, with_rows: bool) -> Section:
    lines = [
        (heading, _without_folders(text, fitted))
        for heading, text in setup_lines(fitted)
        if with_rows or heading != "Note"  # which may quote a cell or name a picture
    ]
    lines += [line for line in result_lines(fitted.evaluation) if line[0] == "Repeats"]
    table = TableBlock("What was read and fitted", ("Part", "Details"), lines)
    return Section("model", "The data and the model", [table, Method(_PROTOCOL)])


def _without_folders(text: str, fitted: Fitted) -> str:
    """A page is for sending on, and a path may name its author or a client."""
    paths = [fitted.provenance.source, fitted.provenance.test_source]
    paths += [each.name for each in [fitted.schema.embedder] if each and not each.revision]
    for path in sorted(paths, key=len, reverse=True):
        text = text.replace(path, _name(path))
    return text


def _name(source: str) -> str:
    return PurePath(source).name or source
