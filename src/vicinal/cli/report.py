"""vicinal report, and what it shares with vicinal fit."""

from pathlib import Path
from typing import Annotated

import typer

from vicinal.base.errors import InputError
from vicinal.base.files import claim
from vicinal.base.progress import notice
from vicinal.cli import options
from vicinal.cli.output import (
    check_csv_name,
    check_output_file,
    print_json,
    print_lines,
    text_width,
)


def report(
    model: options.ModelFile,
    out: Annotated[
        Path | None, typer.Option(metavar="PAGE", help="Where to write. [default: beside MODEL]")
    ] = None,
    goal: options.Goal = None,
    no_rows: options.NoRows = False,
    review: Annotated[
        Path | None, typer.Option(metavar="CSV", help="Also write all the rows to review.")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write a page on a saved model, and on what better models or more data could gain."""
    import vicinal
    from vicinal.render.progress import showing_progress

    loaded = vicinal.load(model)
    page = page_path(out, model)
    claim(page, overwrite=overwrite)
    if review:
        check_output_file(review, [model], overwrite, "--review")
        check_csv_name(review, "--review")
        if review.resolve() == page.resolve():
            raise InputError("The page and --review need different names.")
    with showing_progress():
        result = vicinal.diagnose(loaded, goal=goal)
        result.save(page, rows=not no_rows)
        if review:
            result.save_review(review, overwrite=overwrite)
            notice(f"Wrote the rows to review to {review}")
    if as_json:
        print_json(result.to_dict() | {"report": str(page)})
    else:
        print(result.summary(text_width()), end="\n\n")
        print_lines([page_line(page, no_rows, loaded.guarantee.unit)])


def page_path(asked: Path | None, model: Path) -> Path:
    """The page goes beside the model, under a second name if someone's file has the first."""
    from vicinal.api.report import check_page_destination
    from vicinal.render.page import is_page

    stem = model.name.removesuffix(".vicinal")
    page = asked or model.with_name(f"{stem}.html")
    if not asked and page.exists() and not (page.is_file() and is_page(page)):
        page = model.with_name(f"{stem}-report.html")
    if page.resolve() == model.resolve():
        raise InputError("The page and the model need different names.")
    check_page_destination(page)
    return page


def page_line(page: Path, no_rows: bool, unit: str) -> tuple[str, str]:
    holds = f"no {unit}s of the data" if no_rows else f"sample {unit}s (--no-rows leaves them out)"
    return "Report", f"{page}, which shows {holds}"
