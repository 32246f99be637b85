"""vicinal add."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from vicinal.cli import options
from vicinal.cli.output import check_not_an_input, print_lines
from vicinal.data.options import FileOptions


@options.with_file_options()
def add(
    model: options.ModelFile,
    data: options.DataFile,
    labels: options.Labels = None,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Where to save. [default: in MODEL]")
    ] = None,
    embed: options.MovedEmbedder = None,
    **file_options: Unpack[FileOptions],
) -> None:
    """Test a saved model on new labeled rows, and then add them to it without retraining."""
    from vicinal import api
    from vicinal.base.archive import check_replaceable
    from vicinal.render.progress import showing_progress

    check_not_an_input(out or model, [data, labels])
    check_replaceable(out or model)
    with showing_progress():
        earlier = api.load(model, embed=embed)
        bigger = earlier.add(data, labels, **file_options)
    addition, saved = bigger.addition, [("Saved", str(out or model))]
    assert addition
    # Such rows may be a mistake, and nothing takes them out again.
    if not out and (addition.shift or (addition.evaluation and addition.evaluation.broken)):
        voters = earlier.to_dict()["model"]["training_rows"]
        earlier.save(backup := model.with_stem(f"{model.stem}-{voters}-rows"))
        saved.append(("Kept", f"{backup}, the model without these {addition.guarantee.unit}s"))
    bigger.save(out or model)
    print_lines([*addition.lines(), *saved])
