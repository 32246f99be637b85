"""The findings about a model, put together as a page."""

from dataclasses import replace
from pathlib import PurePath

from vicinal.data.dataset import UNNAMED_DATA
from vicinal.findings import first_screen
from vicinal.findings.baselines import show as rivals
from vicinal.findings.best_error import show
from vicinal.findings.catalog import Findings
from vicinal.findings.choice_of_k import show as neighbor_count
from vicinal.findings.column_weights import show as column_weights
from vicinal.findings.confusion import show as confusion
from vicinal.findings.dimension import show as dimension
from vicinal.findings.label_issues import show as review
from vicinal.findings.learning_curve import show as learning_curve
from vicinal.findings.residuals import show as residuals
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import findings
from vicinal.render.page import Page
from vicinal.render.page.content import Method, Section, Table
from vicinal.render.summary import setup_lines, target_name

_SECTIONS = {
    "rivals": rivals.section,
    "best_error": show.section,
    "learning_curve": learning_curve.section,
    "confusion": confusion.section,
    "residuals": residuals.section,
    "review": review.section,
    "column_weights": column_weights.section,
    "neighbor_count": neighbor_count.section,
    "dimension": dimension.section,
}
_PROTOCOL = (
    "The test rows were set aside first. The distance, the number of neighbors and their weights "
    "were learned from the other rows. The model was then frozen and tested once, and nothing on "
    "this page changed it.",
    "Each guarantee holds singly. Changing the data or the options because of what the test rows "
    "show, and testing on them again, voids it: certify such a model on new rows.",
)


def page_of(found: Findings, fitted: Fitted, with_rows: bool) -> Page:
    sections = [
        _SECTIONS[name](record, fitted, with_rows)  # type: ignore[operator]
        for name, record in vars(found).items()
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
        first_screen.figures(evaluation),
        [
            replace(point, texts=[_without_folders(text, fitted) for text in point.texts])
            for point in first_screen.points(found, fitted)
        ],
        [*sections, _model_section(fitted, with_rows)],
        with_rows,
    )


def _name(source: str) -> str:
    return PurePath(source).name or source


def _without_folders(text: str, fitted: Fitted) -> str:
    """A page is for sending on, and a path may name its author or a client."""
    paths = [fitted.provenance.source, fitted.provenance.test_source]
    paths += [each.name for each in [fitted.schema.embedder] if each and not each.revision]
    for path in sorted(paths, key=len, reverse=True):
        text = text.replace(path, _name(path))
    return text


def _model_section(fitted: Fitted, with_rows: bool) -> Section:
    lines = [
        (heading, _without_folders(text, fitted))
        for heading, text in setup_lines(fitted)
        if with_rows or heading != "Note"  # which may quote a cell or name a picture
    ]
    lines += [line for line in findings(fitted.evaluation) if line[0] == "Repeats"]
    table = Table("What was read and fitted", ("Part", "Details"), lines)
    return Section("model", "The data and the model", [table, Method(_PROTOCOL)])
