"""vicinal evaluate."""

from dataclasses import asdict
from typing import Annotated, Unpack

import typer

from vicinal.cli import options
from vicinal.cli.output import print_json, print_lines
from vicinal.data.options import FileOptions


@options.with_file_options()
def evaluate(
    model: options.ModelFile,
    data: options.DataFile,
    labels: options.Labels = None,
    confidence: Annotated[
        float | None,
        typer.Option(
            metavar="P", help="The least chance that the bound is true. [default: as fitted]"
        ),
    ] = None,
    embed: options.MovedEmbedder = None,
    as_json: options.Json = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """Measure and bound a saved model's error on new labeled rows, and check for drift."""
    from vicinal import api
    from vicinal.render.progress import showing_progress
    from vicinal.render.summary import evaluation_json

    with showing_progress():
        loaded = api.load(model, embed=embed)
        evaluation = loaded.evaluate(data, labels, confidence=confidence, **file_options)
    if as_json:
        drift = {"broken": evaluation.broken, "checks": [*map(asdict, evaluation.checks)]}
        print_json({"task": loaded.task, **evaluation_json(evaluation), **drift})
    else:
        print_lines(evaluation.lines())
