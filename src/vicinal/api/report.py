"""`diagnose`, and the `Report` that it returns."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from vicinal.api.model import Model
from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.files import PathLike, check_destination, one_run, replacing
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
    """Findings about a model, made by `diagnose`.

    It prints as a summary, and a notebook shows its page.

    Attributes
    ----------
    findings : namespace
        One record for each finding, under the same names as in `to_dict`.
    """

    def __init__(self, fitted: Fitted, records: Records) -> None:
        self._fitted, self._records = fitted, records
        self.findings = SimpleNamespace(**{each.key: record for each, record in records.items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the model's own `to_dict`, the `summary` sentences, and each finding by name."""
        points = first_screen(self._records, self._fitted)
        summary = [{"heading": each.heading, "texts": [*each.texts]} for each in points]
        findings = {each.key: as_data(record) for each, record in self._records.items()}
        return fit_json(self._fitted) | {"summary": summary} | findings

    def summary(self, width: int = WIDTH, *, test: bool = True) -> str:
        """Give the page's first screen as text.

        Parameters
        ----------
        width : int, default=100
            The longest line.
        test : bool, default=True
            Whether to begin with the test, the guarantees and any decision, which `Model.summary`
            gives too.
        """
        lines = [
            ("" if i else point.heading, text)
            for point in first_screen(self._records, self._fitted, test=test)
            for i, text in enumerate(point.texts)
        ]
        return layout(lines, width)

    def to_html(self, *, rows: bool = True) -> str:
        """Give the page, which needs no other file and no network.

        Parameters
        ----------
        rows : bool, default=True
            Whether to show sample rows and pictures. Column and class names are always shown.
        """
        with progress.task("Drawing the report"):
            return render(page_of(self._records, self._fitted, rows))

    def save(self, path: PathLike, *, rows: bool = True) -> None:
        """Write the page.

        Parameters
        ----------
        path : path
            An existing file is replaced only if it is a page that vicinal wrote.
        rows : bool, default=True
            As for `to_html`.
        """
        path = Path(path).expanduser()
        check_page_destination(path)
        content = self.to_html(rows=rows).encode()
        with replacing(path) as stream:
            stream.write(content)

    def save_review(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write all the rows to review as CSV.

        Parameters
        ----------
        path : path
        overwrite : bool, default=False
            Whether to replace an existing file, which may hold someone's corrections.
        """
        path = Path(path).expanduser()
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

    The model and its guarantee stay as they are.

    Parameters
    ----------
    model : Model
        From `fit` or `load`.
    goal : float, optional
        The error that you need: a share such as 0.05, or for regression an RMSE. The report says
        whether it is reached, plausible or unlikely.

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
