"""vicinal fit."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

from vicinal.base.errors import InputError
from vicinal.cli import options
from vicinal.cli.output import check_not_an_input, data_name, print_json, print_lines, text_width
from vicinal.cli.report import page_line, page_path
from vicinal.data.options import FileOptions

_FINDINGS_IN_JSON = ("summary", "rivals", "best_error", "learning_curve")


@options.with_file_options()
def fit(
    data: options.DataFile,
    target: options.Target = None,
    labels: options.Labels = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Test on this file or folder, and train on all of DATA."),
    ] = None,
    test_labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The labels of the test rows.")
    ] = None,
    drop: options.Drop = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL",
            help="Keep a column that would be dropped as a leak or uninformative text. Repeatable.",
        ),
    ] = None,
    kinds: options.Kinds = None,
    group: options.Group = None,
    time: options.Time = None,
    split: options.Split = None,
    refit: Annotated[
        bool | None,
        typer.Option(
            "--refit/--no-refit",
            help="Add the test rows to the saved model. [default: follows the data]",
            show_default=False,
        ),
    ] = None,
    class_weight: Annotated[
        Literal["balanced"] | None,
        typer.Option(help="Tune for and bound the mean of the classes' errors."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=N", help="What missing a class costs, if not 1. Repeatable."),
    ] = None,
    min_recall: Annotated[
        list[str] | None,
        typer.Option(metavar="CLASS=P", help="Guarantee to find this share of one class."),
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        typer.Option(help="Predict classes or a quantity. [default: from the target's values]"),
    ] = None,
    size: options.Size = None,
    embed: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL", help="Embed texts or pictures by this ONNX hub model or folder."
        ),
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT", help='A prefix for each text that is embedded, as in "query: ".'
        ),
    ] = None,
    search_recall: Annotated[
        float | None,
        typer.Option(metavar="R", help="Predict faster by finding this share of the neighbors."),
    ] = None,
    confidence: Annotated[
        float, typer.Option(metavar="P", help="The least chance that the bound is true.")
    ] = 0.95,
    seed: Annotated[int, typer.Option(metavar="N", help="Fixes the random split.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Where to save. [default: DATA's name + .vicinal]"),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="PAGE", help="Where to write the report. [default: beside MODEL]"),
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Skip the report.")] = False,
    goal: options.Goal = None,
    no_rows: options.NoRows = False,
    as_json: options.Json = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """Tune a model, bound its error on new rows, and save it with a report."""
    from vicinal import api
    from vicinal.base.archive import check_replaceable
    from vicinal.findings.goal import check_goal
    from vicinal.render.progress import showing_progress

    out = out or Path(f"{data_name(data)}.vicinal")
    check_not_an_input(out, [data, labels, test, test_labels])
    check_replaceable(out)
    if no_report and (report or goal is not None):
        raise InputError("--report and --goal need the report, so leave out --no-report.")
    check_goal(goal, task)
    page = None if no_report else page_path(report, out)
    replaced = ". It replaces an earlier file of that name." if out.exists() else ""
    with showing_progress():
        model = api.fit(
            data,
            labels,
            target=target,
            test=test,
            test_labels=test_labels,
            drop=drop or (),
            trust=trust or (),
            split=split,
            refit=refit,
            class_weight=class_weight,
            costs=options.numbers_by_class(cost, "--cost", "Yes=5"),
            min_recall=options.numbers_by_class(min_recall, "--min-recall", "Yes=0.9"),
            task=task,
            size=size,
            embed=embed,
            prompt=prompt,
            search_recall=search_recall,
            confidence=confidence,
            seed=seed,
            kinds=options.kinds_by_column(kinds),
            group=group,
            time=time,
            **file_options,
        )
        model.save(out)
    width, unit = text_width(), model.guarantee.unit
    findings = {}
    written = [("Saved", f"{out}, which includes the data's {unit}s{replaced}")]
    try:
        check_goal(goal, model.task)
    except InputError as error:
        raise InputError(
            f"{error} The model is saved as {out}, so give that and the goal to vicinal report."
        ) from None
    if not as_json:
        print(model.summary(width), end="\n\n", flush=True)
    if page:
        from vicinal.api.report import diagnose

        with showing_progress():
            result = diagnose(model, goal=goal)
            result.save(page, rows=not no_rows)
        written.append(page_line(page, no_rows, unit))
        if as_json:
            findings = {
                key: each for key, each in result.to_dict().items() if key in _FINDINGS_IN_JSON
            }
        else:
            print(result.summary(width, test=False), end="\n\n")
    if as_json:
        print_json(model.to_dict() | {"path": str(out), "report": page and str(page)} | findings)
    else:
        print_lines(written)
