"""The findings about a model, put together as a page."""

from pathlib import PurePath

from vicinal.data.dataset import UNNAMED_DATA
from vicinal.diagnosis.findings import Findings
from vicinal.model.fitted import Fitted
from vicinal.model.wording import findings
from vicinal.report.findings import (
    best_error,
    column_weights,
    confusion,
    dimension,
    first_screen,
    learning_curve,
    neighbor_count,
    residuals,
    review,
    rivals,
)
from vicinal.report.findings.section import Method, Section, Table
from vicinal.report.page import Page
from vicinal.report.text import setup_lines, target_name

_SECTIONS = {
    "rivals": rivals.section,
    "best_error": best_error.section,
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
    source, evaluation = fitted.provenance.source, fitted.evaluation
    data = "" if source == UNNAMED_DATA else f" of {PurePath(source).name or source}"
    return Page(
        f"Predicting {target_name(fitted.schema)}",
        f"A nearest-neighbor model{data}",
        first_screen.figures(evaluation),
        [*first_screen.test_points(evaluation), *first_screen.finding_points(found, fitted)],
        [*sections, _model_section(fitted, with_rows)],
        with_rows,
    )


def _model_section(fitted: Fitted, with_rows: bool) -> Section:
    # A note may quote a cell or name a file.
    lines = [line for line in setup_lines(fitted) if with_rows or line[0] != "Note"]
    lines += [line for line in findings(fitted.evaluation) if line[0] == "Repeats"]
    table = Table("What was read and fitted", ("Part", "Details"), lines)
    return Section("model", "The data and the model", [table, Method(_PROTOCOL)])
