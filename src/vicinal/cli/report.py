"""vicinal report, and what vicinal fit needs to write the same page."""

from pathlib import Path
from typing import Annotated

import vicinal
from vicinal.base.errors import InputError
from vicinal.base.files import claim
from vicinal.base.progress import notice
from vicinal.cli import options
from vicinal.cli.options import output
from vicinal.cli.output import (
    check_csv_name,
    check_output_file,
    print_json,
    print_lines,
    text_width,
)
from vicinal.render.progress import showing_progress
from vicinal.render.text import Line

_OTHER_FORMATS = (".pdf", ".docx", ".xlsx", ".md", ".csv", ".json", ".png")

Goal = Annotated[
    float | None,
    output(
        "--goal ERROR", "Ask whether this error is within reach: a share such as 0.05, or an RMSE."
    ),
]
NoRows = Annotated[bool, output("--no-rows", "Leave sample rows and pictures out of the report.")]


def report(
    model: options.ModelFile,
    out: Annotated[
        Path | None, output("--out PAGE", "Where to write the report. [default: beside MODEL]")
    ] = None,
    goal: Goal = None,
    no_rows: NoRows = False,
    review: Annotated[
        Path | None, output("--review CSV", "Also write all rows whose labels deserve a review.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write the HTML report on a saved model.

    It compares the model with baselines, estimates the lowest achievable error and the gain from
    more rows, and lists rows whose labels may be wrong. The page is one file that works offline.
    It shows sample rows of the data unless --no-rows is given. The main findings are printed too.

    \b
    Example:
      vicinal report churn.vicinal --goal 0.15 --review review.csv
    """
    loaded = vicinal.load(model)
    page = page_path(out, model)
    claim(page, overwrite=overwrite)
    if review:
        check_output_file(review, [model], overwrite, "--review")
        check_csv_name(review, "--review")
        if review.resolve() == page.resolve():
            raise InputError("The page and --review need different names.")
    with showing_progress():
        found = vicinal.diagnose(loaded, goal=goal)
        found.save(page, rows=not no_rows)
        if review:
            found.save_review(review, overwrite=overwrite)
            notice(f"Wrote the rows to review to {review}")
    if as_json:
        print_json(found.to_dict() | {"report": str(page)})
    else:
        print(found.summary(text_width()), end="\n\n")
        print_lines([page_line(page, no_rows, loaded.guarantee.unit)])


def page_path(asked: Path | None, model: Path) -> Path:
    """The page goes beside the model, under a second name if someone's file has the first."""
    from vicinal.api.report import check_page_destination
    from vicinal.render.page import is_page

    stem = model.name.removesuffix(".vicinal")
    page = asked or model.with_name(f"{stem}.html")
    if not asked and page.exists() and not is_page(page):
        page = model.with_name(f"{stem}-report.html")
    if page.resolve() == model.resolve():
        raise InputError("The page and the model need different names.")
    check_page_destination(page)
    if page.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"The report is HTML, not {page.suffix}. Give a name ending in .html.")
    return page


def page_line(page: Path, no_rows: bool, unit: str) -> Line:
    holds = f"no {unit}s of the data" if no_rows else f"sample {unit}s (--no-rows omits those)"
    return "Report", f"{page}, with all findings and {holds}"
