"""vicinal predict, evaluate and add, which give new rows to a saved model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Unpack

import vicinal
from vicinal.base.errors import InputError
from vicinal.base.files import replacing
from vicinal.base.progress import notice
from vicinal.base.wording import counted
from vicinal.cli import options
from vicinal.cli.options import answering, data_argument, media, output, testing
from vicinal.cli.output import (
    check_csv_name,
    check_not_an_input,
    check_output_file,
    print_json,
    print_lines,
    write_csv,
)
from vicinal.data.options import FileOptions
from vicinal.render.progress import showing_progress

MovedEmbedder = Annotated[
    str | None, media("--embed FOLDER", "Where the model's embedder is, if it has moved.")
]


@options.with_file_options()
def predict(
    model: options.ModelFile,
    data: Annotated[
        list[Path],
        data_argument("A table or an array; or pictures, .txt files or a folder of them."),
    ],
    proba: Annotated[
        bool, answering("--proba", "Add probability_CLASS for each class. These are estimates.")
    ] = False,
    coverage: Annotated[
        float | None,
        answering(
            "--coverage P",
            "Add prediction_set, or lower and upper, which hold the truth for this share of new "
            "rows on average, such as 0.9.",
        ),
    ] = None,
    unknown: Annotated[
        float | None,
        answering(
            "--unknown P",
            'Predict "unknown" for rows far from all training rows. On average, that happens to at '
            "most this share of the rows of known classes, such as 0.05.",
        ),
    ] = None,
    max_error: Annotated[
        float | None,
        answering(
            "--max-error P",
            "Leave uncertain rows blank, so that at most this share of the other predictions is "
            "wrong, with the model's confidence.",
        ),
    ] = None,
    leave_one_out: Annotated[
        bool,
        answering(
            "--leave-one-out", "Predict each training row without its own or its duplicates' votes."
        ),
    ] = False,
    reasons: Annotated[
        bool, answering("--reasons", "Add reason_1 to reason_3: the columns with the most effect.")
    ] = False,
    explain: Annotated[
        bool,
        answering(
            "--explain",
            "Add neighbor_lines (or neighbor_files), neighbor_targets and neighbor_distances, for "
            "the five nearest training rows.",
        ),
    ] = False,
    out: Annotated[
        Path | None, output("--out FILE", "Where to write the CSV. [default: standard output]")
    ] = None,
    keep: Annotated[
        list[str] | None, output("--keep COL", "Copy only this column of DATA. Repeatable.")
    ] = None,
    overwrite: options.Overwrite = False,
    show: Annotated[
        Path | None, media("--show PNG", "Draw up to 24 pictures beside their nearest neighbors.")
    ] = None,
    embed: MovedEmbedder = None,
    **file_options: Unpack[FileOptions],
) -> None:
    """Write new rows as CSV, with a prediction for each.

    The output has DATA's own columns, or "file" for pictures and texts, and then "prediction".
    Lists in a cell are joined by |. Text that a spreadsheet would run gets a leading apostrophe.

    Columns are matched by name, or by position if the training data had no header. Extra columns,
    missing cells and new categories are allowed. A notice says if the rows look unlike the
    training rows. Give at most one of --unknown, --max-error and --leave-one-out.

    \b
    Examples:
      vicinal predict churn.vicinal new.csv --keep customerID --proba --reasons --out scored.csv
      vicinal predict faces.vicinal visitors/ --unknown 0.05 --show nearest.png
    """
    from vicinal.data.pictures.files import is_picture
    from vicinal.render.export import csv_blocks

    inputs = [model, *data, Path(embed) if embed else None]
    if out:
        check_output_file(out, inputs, overwrite)
        check_csv_name(out)
    if show:
        check_output_file(show, inputs, overwrite, "--show")
        if show.suffix.lower() != ".png" or (out and out.resolve() == show.resolve()):
            raise InputError("--show writes a PNG file. Give it a name of its own, ending in .png.")
    if data[1:] and not all(path.suffix.lower() == ".txt" or is_picture(path) for path in data):
        raise InputError("Give one DATA. Only pictures or .txt files can be given several at once.")
    with showing_progress():
        table = vicinal.load(model, embed=embed).predict_table(
            list(data) if data[1:] else data[0],
            keep=keep or None,
            proba=proba,
            coverage=coverage,
            unknown=unknown,
            max_error=max_error,
            leave_one_out=leave_one_out,
            reasons=reasons,
            explain=explain,
            show=show is not None,
            **file_options,
        )
    if show and table.drawing:
        with replacing(show) as stream:
            table.drawing.save(stream, "PNG")
        notice(f"Drew the nearest training pictures in {show}")
    write_csv(csv_blocks([], list(table.items()), table.row_lines), out)
    if out:
        notice(f"Wrote {counted(len(table['prediction']), 'prediction')} to {out}")


@options.with_file_options()
def evaluate(
    model: options.ModelFile,
    data: options.DataFile,
    labels: options.Labels = None,
    confidence: Annotated[
        float | None,
        testing("--confidence P", "The probability that the bound is true. [default: the model's]"),
    ] = None,
    embed: MovedEmbedder = None,
    as_json: options.Json = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """Test a saved model on new labeled rows, and detect drift.

    It gives a new estimate and bound, and says whether the rows refute the bound that the model
    was fitted with. That check stays valid however often you append rows to one file and run it
    again. The exit code is 0 either way, so scripts should read "broken" in the JSON.

    Rows that the model was trained on, or that are related to those, are left out with a note.

    \b
    Example:
      vicinal evaluate churn.vicinal next_month.csv
    """
    from vicinal.render.summary import evaluation_json

    with showing_progress():
        loaded = vicinal.load(model, embed=embed)
        evaluation = loaded.evaluate(data, labels, confidence=confidence, **file_options)
    if as_json:
        drift = {"broken": evaluation.broken, "checks": [*map(asdict, evaluation.checks)]}
        print_json({"task": loaded.task, **evaluation_json(evaluation), **drift})
    else:
        print_lines(evaluation.lines())


@options.with_file_options()
def add(
    model: options.ModelFile,
    data: options.DataFile,
    labels: options.Labels = None,
    embed: MovedEmbedder = None,
    out: Annotated[
        Path | None, output("--out MODEL", "Where to save. By default MODEL is replaced.")
    ] = None,
    **file_options: Unpack[FileOptions],
) -> None:
    """Add labeled rows to a saved model, without retraining.

    The rows first test the model, and then join its training rows. They may bring new classes and
    categories, and rows that it already holds are left out. The guarantee stays that of the model
    as it was fitted, so fit again once many rows were added.

    If the rows refute the bound or look unlike the training rows, the earlier model is not lost:
    it is kept beside the new one, with its number of rows in the name.

    \b
    Example:
      vicinal add faces.vicinal newcomers/
    """
    from vicinal.base.archive import check_replaceable

    check_not_an_input(out or model, [data, labels])
    check_replaceable(out or model)
    with showing_progress():
        earlier = vicinal.load(model, embed=embed)
        bigger = earlier.add(data, labels, **file_options)
    addition, saved = bigger.addition, [("Saved", str(out or model))]
    assert addition
    # Such rows may be a mistake, and nothing takes them out again.
    if not out and (addition.shift or (addition.evaluation and addition.evaluation.broken)):
        n_rows = earlier.to_dict()["model"]["training_rows"]
        earlier.save(backup := model.with_stem(f"{model.stem}-{n_rows}-rows"))
        saved.append(("Kept", f"{backup}, the model without these {addition.guarantee.unit}s"))
    bigger.save(out or model)
    print_lines([*sorted(addition.lines(), key=lambda line: line[0] == "Note"), *saved])
