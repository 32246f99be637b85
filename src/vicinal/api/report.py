"""`diagnose`, and the `Report` that it returns."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from vicinal.api.model import Model
from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike, check_destination, one_run, replacing, user_path
from vicinal.base.wording import option
from vicinal.findings.catalog import measure_findings
from vicinal.findings.finding import Records
from vicinal.findings.goal import check_goal
from vicinal.findings.label_issues.export import review_columns
from vicinal.findings.page import first_screen, page_of
from vicinal.model.fitted import Fitted
from vicinal.render.export import as_data, csv_blocks
from vicinal.render.page import framed, is_page, render
from vicinal.render.summary import fit_json
from vicinal.render.text import WIDTH, layout


class Report:
    """The findings about a model, made by `diagnose`.

    It prints as a summary, and a notebook shows its page. The findings read the test rows, but none
    changes the model. They describe the model as it was tested, before any refit or added rows.
    Where a decision from `costs` or `min_recall` accepts more errors on purpose, `ranking` and
    `confusion` include it, and the other findings describe the plain vote without it.

    Attributes
    ----------
    findings : namespace
        A frozen record for each finding, or None where it does not apply, as in
        `report.findings.best_error.ceiling`. Each record's docstring describes its fields, and each
        section of the page gives its method and limits.

        - `ranking`: ROC AUC and other scores, cumulative gains, and calibration.
        - `rivals`: the errors of guessing, a linear model and gradient boosting.
        - `best_error`: limits on the error of any model, and the verdict on a goal.
        - `learning_curve`: the error with fewer rows, and forecasts for more.
        - `confusion`: each class's error and bound, and the confusion matrix.
        - `residuals`: how a regression errs.
        - `review`: label issues, conflicting duplicates and outliers.
        - `column_weights`: each column's share of the distance.
        - `neighbor_count`: the error against k, and its bias and variance.
        - `dimension`: the intrinsic dimension, and the concentration of distances.
    """

    def __init__(self, fitted: Fitted, records: Records) -> None:
        self._fitted, self._records = fitted, records
        self.findings = SimpleNamespace(**{each.key: record for each, record in records.items()})

    def to_dict(self) -> dict[str, Any]:
        """Return `Model.to_dict`, the `summary` as headings and texts, and each finding by name.

        The result is valid JSON. It holds the targets and line numbers of some rows.
        """
        points = first_screen(self._records, self._fitted)
        summary = [{"heading": each.heading, "texts": [*each.texts]} for each in points]
        findings = {each.key: as_data(record) for each, record in self._records.items()}
        return fit_json(self._fitted) | {"summary": summary} | findings

    def summary(self, width: int = WIDTH, *, test: bool = True) -> str:
        """Return the page's first screen as text, in lines of at most `width` characters.

        `test=False` leaves out the test, the guarantees and any decision, which `Model.summary`
        gives too.
        """
        lines = [
            ("" if i else point.heading, text)
            for point in first_screen(self._records, self._fitted, test=test)
            for i, text in enumerate(point.texts)
        ]
        return layout(lines, width)

    def to_html(self, *, rows: bool = True) -> str:
        """Return the page as HTML that is under 2 MB, runs no script and loads nothing.

        By default it shows sample rows of the data. `rows=False` leaves out those, pictures, plots
        of single rows, and notes. Column and class names, counts, errors, ranges of predictions,
        and a highest or lowest target that ten or more rows share are always shown.
        """
        with progress.task("Drawing the report"):
            return render(page_of(self._records, self._fitted, rows))

    def save(self, path: PathLike, *, rows: bool = True) -> None:
        """Write `to_html(rows=rows)` to `path`. Only a page that vicinal wrote is ever replaced."""
        path = user_path(path)
        check_page_destination(path)
        content = self.to_html(rows=rows).encode()
        with replacing(path) as stream:
            stream.write(content)

    def save_review(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write all the rows to review to `path` as CSV. An existing file needs `overwrite=True`.

        The columns are `kind`, `source`, `part`, `line` or `file`, `target`, `suggestion`, `score`,
        `odd_column`, `neighbor_lines` or `neighbor_files`, `neighbor_targets`, and then the cells
        that the model reads. The kinds are "probably wrong", "far target", "conflicting copy",
        "outlier" and "ambiguous".
        """
        path = user_path(path)
        blocks = csv_blocks([], review_columns(self.findings.review, self._fitted))
        with one_run():
            check_destination(path, overwrite=overwrite)
            if path.exists() and not overwrite:
                raise InputError(
                    f"{path} exists. Choose another name, or give {option('overwrite', True)}."
                )
            with replacing(path) as stream:
                stream.writelines(blocks)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<vicinal.Report on the model of {self._fitted.schema.target.name!r}>"

    def _repr_html_(self) -> str:
        return framed(self.to_html())


def diagnose(model: Model, *, goal: float | None = None) -> Report:
    """Find how good a model is, how good any could be, and whether more rows would help.

    This trains baselines and smaller models, so it can take longer than the fit. Large data is
    sampled. The model and its guarantee stay as they are.

    Parameters
    ----------
    model : Model
        From `fit` or `load`.
    goal : float, optional
        The error that you need: a share such as 0.05, or for regression an RMSE. It is "reached" if
        a bound or a test error is that low, "unlikely" below a floor, "plausible" between the floor
        and the best error or within the test's margin, and otherwise "unknown".

    Returns
    -------
    Report

    Examples
    --------
    >>> import numpy as np, vicinal
    >>> X = np.random.default_rng(0).normal(size=(300, 2))
    >>> report = vicinal.diagnose(vicinal.fit(X, X[:, 0] > 0), goal=0.2)
    >>> "Goal" in [point["heading"] for point in report.to_dict()["summary"]]
    True
    """
    if not isinstance(model, Model):
        raise InputError(
            f"Give a model from vicinal.fit or vicinal.load, not a {type(model).__name__}."
        )
    check_goal(goal, model.task)
    return Report(model._fitted, measure_findings(model._fitted, goal))


def check_page_destination(path: Path) -> None:
    check_destination(path)
    if path.exists() and not is_page(path):
        raise InputError(
            f"{path} exists and is not a page that vicinal wrote. Choose another name, or move it."
        )
