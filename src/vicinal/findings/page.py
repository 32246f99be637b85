"""The whole page: its first screen, a section for each finding, and one on the model."""

from dataclasses import replace
from pathlib import PurePath

from vicinal.base.wording import counted, exact_percent, percent
from vicinal.data.dataset import UNNAMED_DATA
from vicinal.findings.confusion import show as confusion
from vicinal.findings.confusion.measure import ClassErrors, Confusion
from vicinal.findings.finding import Records
from vicinal.findings.ranking.measure import seeks_one_class, sought_class
from vicinal.findings.wording import floor_text, tested_scope, unit_of, with_confidence
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Evaluation, Guarantee, describe_error, result_lines
from vicinal.render.page import Figure, KeyPoint, Page
from vicinal.render.page.content import Method, Section, TableBlock
from vicinal.render.summary import brief_result, decision_sentence, setup_lines, target_name
from vicinal.render.text import METRICS, quoted

_MOST_STEPS = 3
_AT_LEAST, _AT_MOST = "\N{GREATER-THAN OR EQUAL TO}", "\N{LESS-THAN OR EQUAL TO}"
_PLAIN_VOTE = (
    "Costs or a minimum recall accept more errors on purpose, so the errors from here on are "
    "those of the plain vote without them."
)
_PROTOCOL = (
    "The test rows were set aside first. The distance, the number of neighbors and their weights "
    "were learned from the other rows. The model was then frozen and tested once, and nothing on "
    "this page changed it.",
    "Each guarantee has its own confidence, with no correction for the others. Changing the data "
    "or the options because of what the test rows show, and testing on them again, voids it: "
    "certify such a model on new rows.",
)


def page_of(records: Records, fitted: Fitted, with_rows: bool) -> Page:
    found = [(finding, record) for finding, record in records.items() if record is not None]
    sections = [finding.section(record, fitted, with_rows) for finding, record in found]
    source, evaluation, schema = fitted.provenance.source, fitted.evaluation, fitted.schema
    data = "" if source == UNNAMED_DATA else f" of {_name(source)}"
    subject = target_name(schema)
    if not schema.has_header and schema.target.name not in schema.names:
        subject = f"each {unit_of(fitted)}'s {'class' if schema.target.classes else 'value'}"
    sought = _sought(records, fitted)
    return Page(
        f"Predicting {subject}",
        f"A nearest-neighbor model{data}",
        _class_figures(evaluation, sought) if sought else _figures(evaluation),
        [
            replace(point, texts=[_without_folders(text, fitted) for text in point.texts])
            for point in first_screen(records, fitted)
        ],
        [*sections, _model_section(fitted, with_rows)],
        with_rows,
    )


def first_screen(records: Records, fitted: Fitted, *, test: bool = True) -> list[KeyPoint]:
    """What a reader must know, in the order in which it matters."""
    points = _test_points(fitted, _sought(records, fitted)) if test else []
    explained = False
    for finding, record in records.items():
        if finding.summary and record is not None:
            for heading, text in finding.summary(record, finding.model(fitted)):
                explains = finding.omits_decision(fitted) and not explained
                points.append(KeyPoint(heading, [*[_PLAIN_VOTE] * explains, text], finding.key))
                explained |= explains
    return [*points, KeyPoint("Next", _next_steps(records, fitted))]


def _figures(evaluation: Evaluation) -> list[Figure]:
    """The estimate and the bound in large type. A doubtful bound is left to its sentence."""
    guarantee, metric = evaluation.guarantee, evaluation.metric
    if evaluation.reused:
        return []
    # Duplicates can make the test error too low, so the larger of the two errors is shown.
    score = max(filter(None, (evaluation.all_rows, evaluation.fresh_rows)), key=lambda s: s.error)
    name, is_all = METRICS[metric], score is evaluation.all_rows
    on = f"on {counted(score.rows, f'test {guarantee.unit}')}{' without duplicates' * (not is_all)}"
    shown = [Figure(describe_error(metric, score.error), f"{name} {on}", "Estimate")]
    if guarantee.bound is not None and not guarantee.warnings:
        bound, what = describe_error(metric, guarantee.bound, upward=True), name
        if guarantee.coverage is not None:
            what = f"absolute error in {exact_percent(guarantee.coverage)} of predictions"
        shown.append(_guaranteed(f"{_AT_MOST} {bound}", what, guarantee))
    usual = "the mean" if metric == "rmse" else "the most frequent class"
    error, how = evaluation.guess_error, f"always predicting {usual}"
    if evaluation.naive_error is not None and evaluation.naive_error < error:
        error, how = evaluation.naive_error, f"repeating {evaluation.naive_season}"
    how += f", on all test {guarantee.unit}s" * (not is_all)
    return [*shown, Figure(describe_error(metric, error), f"{name} of {how}", "Estimate")]


def _guaranteed(value: str, what: str, guarantee: Guarantee) -> Figure:
    caption = f"{what} {tested_scope(guarantee)}, {with_confidence(guarantee)}"
    return Figure(value, caption, "Guarantee")


def _sought(records: Records, fitted: Fitted) -> ClassErrors | None:
    """The class to lead with, where the error would hide how much of it is missed."""
    record: Confusion | None = records.get(confusion.FINDING)
    if record is None or record.withheld or not seeks_one_class(fitted):
        return None
    sought = record.classes[sought_class(fitted)]
    return sought if 0 < sought.rows < record.rows else None


def _class_figures(evaluation: Evaluation, sought: ClassErrors) -> list[Figure]:
    """The recall of one class, and its false positive rate."""
    guarantee, label, hits = evaluation.guarantee, quoted(sought.label), sought.rows - sought.missed
    unit, wrong, others = guarantee.unit, sought.answered - hits, evaluation.rows - sought.rows
    what, rate = f"recall of {label}", "false positive rate"
    tested = f"{hits:,} of {counted(sought.rows, f'test {unit}')} found"
    found = Figure(percent(hits / sought.rows), f"{what}: {tested}", "Estimate")
    if (recall := evaluation.recall) and not guarantee.warnings:
        least, most = exact_percent(recall.least), percent(recall.false_alarm_bound, upward=True)
        promise = _guaranteed(f"{_AT_LEAST} {least}", what, guarantee)
        return [promise, _guaranteed(f"{_AT_MOST} {most}", rate, guarantee), found]
    flagged = f"{wrong:,} of {counted(others, f'other test {unit}')} flagged"
    shown = [found, Figure(percent(wrong / others), f"{rate}: {flagged}", "Estimate")]
    if sought.bound is not None and sought.bound < 1:
        shown.append(_guaranteed(f"{_AT_LEAST} {floor_text(1 - sought.bound)}", what, guarantee))
    return shown


def _found(sought: ClassErrors, unit: str) -> str:
    hits = sought.rows - sought.missed
    text = (
        f"In the test, the model found {hits:,} of the {counted(sought.rows, unit)} of "
        f"{quoted(sought.label)} and missed {sought.missed:,}, with "
        f"{counted(sought.answered - hits, 'false positive')}."
    )
    if sought.answered:
        text += f" Its estimated precision is {percent(hits / sought.answered)}."
    return text


def _test_points(fitted: Fitted, sought: ClassErrors | None) -> list[KeyPoint]:
    """The result as the model's own summary gives it, less what has a section to itself."""
    points = []
    if sought:
        points.append(KeyPoint("Found", [_found(sought, unit_of(fitted))], confusion.FINDING.key))
    if decision := decision_sentence(fitted):
        points.append(KeyPoint("Decision", [decision]))
    result = brief_result(replace(fitted.evaluation, classes=(), scores={}))
    points += [KeyPoint(heading, [text]) for heading, text in result]
    return sorted(points, key=lambda point: point.heading != "Warning")


def _next_steps(records: Records, fitted: Fitted) -> list[str]:
    guarantee = fitted.evaluation.guarantee
    if guarantee.warnings:
        return ["Resolve the warning and fit again. Until then, these findings may mislead."]
    unit = "group" if guarantee.by_group else guarantee.unit
    steps = [f"Collect more {unit}s: the test is too small for a guarantee."]
    steps *= guarantee.bound is None
    for finding in sorted(records, key=lambda each: -each.urgency):
        if finding.advice and records[finding] is not None:
            steps += finding.advice(records[finding], finding.model(fitted))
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
