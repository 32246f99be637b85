"""vicinal certify."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

import typer

from vicinal.cli import options
from vicinal.cli.output import print_json, text_width
from vicinal.data.options import FileOptions


@options.with_file_options()
def certify(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table of true answers and predictions.")
    ],
    target: Annotated[str, typer.Option(metavar="COL", help="The column of true answers.")],
    predictions: Annotated[
        str, typer.Option(metavar="COL", help="The column of the model's classes or values.")
    ],
    train: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The model's training rows, to check for overlap."),
    ] = None,
    drop: options.Drop = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A leak that is known at prediction time. Repeatable."),
    ] = None,
    kinds: options.Kinds = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Count rows that share this column's value once."),
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COL", help="Take the rows as a period, by this column.")
    ] = None,
    split: Annotated[
        Literal["random", "ordered"] | None,
        typer.Option(
            help="Take the rows as independent, or as a series. [default: follows the data]"
        ),
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        typer.Option(help="Classes or a quantity. [default: from the target's values]"),
    ] = None,
    confidence: Annotated[
        float, typer.Option(metavar="P", help="The least chance that the bound is true.")
    ] = 0.95,
    as_json: options.Json = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """Bound any model's error on new rows, from a file of its predictions."""
    from vicinal.api import certification
    from vicinal.render.progress import showing_progress

    with showing_progress():
        result = certification.certify(
            data,
            target=target,
            predictions=predictions,
            train=train,
            drop=drop or (),
            trust=trust or (),
            kinds=options.kinds_by_column(kinds),
            group=group,
            time=time,
            split=split,
            task=task,
            confidence=confidence,
            **file_options,
        )
        shown = result.to_dict() if as_json else result.summary(text_width())
    if isinstance(shown, dict):
        print_json(shown)
    else:
        print(shown)
