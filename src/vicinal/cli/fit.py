"""vicinal fit, and vicinal demo, which fits a model to built-in data."""

import re
from pathlib import Path
from typing import Annotated, Literal, Unpack

import vicinal
from vicinal.base.errors import InputError
from vicinal.cli import options
from vicinal.cli.options import columns, learning, media, output, testing
from vicinal.cli.output import check_not_an_input, data_name, print_json, print_lines, text_width
from vicinal.cli.report import Goal, NoRows, page_line, page_path
from vicinal.data.options import FileOptions
from vicinal.render.progress import showing_progress
from vicinal.render.text import layout

_FINDINGS_IN_JSON = ("summary", "rivals", "best_error", "learning_curve")
_SCREEN_LINES = 24
_DEMO_SCANS = 10


@options.with_file_options()
def fit(
    data: options.DataFile,
    target: options.Target = None,
    labels: options.Labels = None,
    task: options.Task = None,
    drop: options.Drop = None,
    trust: Annotated[
        list[str] | None,
        columns(
            "--trust COL",
            "Keep a column that would be dropped as a leak or as uninformative text. A leak is "
            "safe only if it is known at prediction time. Repeatable.",
        ),
    ] = None,
    kinds: options.Kinds = None,
    test: Annotated[
        Path | None,
        testing("--test PATH", "Test on this file or folder, and train on all of DATA."),
    ] = None,
    test_labels: Annotated[
        Path | None, testing("--test-labels FILE", "The test rows' labels, if they hold none.")
    ] = None,
    group: options.Group = None,
    time: options.Time = None,
    split: options.Split = None,
    refit: Annotated[
        bool | None,
        testing(
            "--refit/--no-refit",
            "Add the test rows to the saved model. The bound is then for the model as tested. This "
            "is the default after a split by time or by detected groups, and for tiny classes.",
        ),
    ] = None,
    confidence: options.Confidence = 0.95,
    seed: Annotated[
        int,
        testing(
            "--seed N", "Seeds the split and the training. Picking the best seed voids the bound."
        ),
    ] = 0,
    class_weight: Annotated[
        Literal["balanced"] | None,
        learning("--class-weight balanced", "Tune for and bound the mean of the classes' errors."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        learning(
            "--cost CLASS=N",
            "The cost of missing a row of this class, where others cost 1. The model predicts the "
            "class of least expected cost. Repeatable.",
        ),
    ] = None,
    min_recall: Annotated[
        list[str] | None,
        learning(
            "--min-recall CLASS=P",
            "Guarantee this recall of one class, and bound the false positives. It cannot be "
            "combined with --cost or --class-weight.",
        ),
    ] = None,
    search_recall: Annotated[
        float | None,
        learning(
            "--search-recall R",
            "Predict faster on large data, with an approximate search that finds this share of the "
            "neighbors, such as 0.95. The bound allows for it.",
        ),
    ] = None,
    size: options.Size = None,
    embed: Annotated[
        str | None,
        media(
            "--embed MODEL",
            "Compare texts or pictures by a pretrained ONNX model: a Hugging Face name such as "
            "Xenova/all-MiniLM-L6-v2, or a folder. It needs the embed extra.",
        ),
    ] = None,
    prompt: Annotated[
        str | None, media("--prompt TEXT", 'A prefix for each embedded text, such as "query: ".')
    ] = None,
    out: Annotated[
        Path | None,
        output("--out MODEL", "Where to save the model. [default: DATA's name + .vicinal]"),
    ] = None,
    report: Annotated[
        Path | None, output("--report PAGE", "Where to write the report. [default: beside MODEL]")
    ] = None,
    no_report: Annotated[bool, output("--no-report", "Skip the report, which saves time.")] = False,
    goal: Goal = None,
    no_rows: NoRows = False,
    as_json: options.Json = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """Fit a model, bound its error, and save it with a report.

    Test rows are set aside first, with related rows kept together. The distance and the number of
    neighbors are learned from the other rows, without identifiers or columns that leak the target.
    The model is then tested once. The saved model contains the data's rows.

    The summary names only a few columns and findings. The HTML report has them all.

    \b
    Examples:
      vicinal fit churn.csv --target Churn
      vicinal fit visits.xlsx --target outcome --group patient --min-recall Yes=0.9
      vicinal fit faces/ --no-report
    """
    from vicinal.base.archive import check_replaceable
    from vicinal.findings.goal import check_goal

    out = out or Path(f"{data_name(data)}.vicinal")
    inputs = [data, labels, test, test_labels]
    check_not_an_input(out, inputs)
    check_replaceable(out)
    if no_report and (report or goal is not None):
        raise InputError("--report and --goal need the report, so leave out --no-report.")
    check_goal(goal, task)
    page = None if no_report else page_path(report, out)
    replaced = ". It replaces an earlier model." * out.exists()
    with showing_progress():
        model = vicinal.fit(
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
    try:
        check_goal(goal, model.task)
    except InputError as error:
        raise InputError(
            f"{error} The model is saved as {out}, so give that and the goal to vicinal report."
        ) from None
    if not as_json:
        print(model.summary(text_width()), flush=True)
    unit, found = model.guarantee.unit, None
    saved = [("Saved", f"{out}, which includes the data's {unit}s{replaced}")]
    if page:
        with showing_progress():
            found = vicinal.diagnose(model, goal=goal)
            found.save(page, rows=not no_rows)
        saved.append(page_line(page, no_rows, unit))
    if as_json:
        findings = found.to_dict() if found else {}
        findings = {key: each for key, each in findings.items() if key in _FINDINGS_IN_JSON}
        print_json(model.to_dict() | {"path": str(out), "report": page and str(page)} | findings)
        return
    if found:
        room = _SCREEN_LINES - len(f"{model}\n\n{layout(saved)}".splitlines())
        _print_findings(found, room if goal is None else None)
    print_lines(saved)


def _print_findings(found: "vicinal.Report", room: int | None) -> None:
    """Print the leading findings that fit in `room` lines at the usual width, or all of them."""
    usual, shown = (
        re.split(r"\n(?=\S)", text)
        for text in (found.summary(test=False), found.summary(text_width(), test=False))
    )
    count = len(usual)
    while count and room is not None and len("\n".join(usual[:count]).splitlines()) > room:
        count -= 1
    if count:
        print("", *shown[:count], sep="\n")


def demo() -> None:
    """Fit and test a model on handwritten digits.

    The digits come with scikit-learn, so nothing is downloaded, and no file is written.

    \b
    Example:
      vicinal demo
    """
    import numpy as np
    from sklearn.datasets import load_digits

    digits = load_digits()
    shown, rest = np.split(np.random.default_rng(0).permutation(len(digits.target)), [_DEMO_SCANS])
    print_lines(
        [("Demo", "Recognizing scikit-learn's handwritten digits, from 8 x 8 pixel scans.")]
    )
    with showing_progress():
        model = vicinal.fit(digits.images[rest], digits.target[rest])
        answers = model.predict(digits.images[shown])
    print(model.summary(text_width()), end="\n\n")
    truth = " ".join(map(str, digits.target[shown]))
    closing = [
        (
            "New scans",
            f"{truth}  (the true digits of {_DEMO_SCANS} scans that the model never saw)",
        ),
        ("Predicted", " ".join(map(str, answers))),
        ("Next", "vicinal fit your.csv --target COLUMN"),
    ]
    print_lines(closing)
