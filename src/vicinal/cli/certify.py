"""vicinal certify."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

import vicinal
from vicinal.cli import options
from vicinal.cli.options import columns, data_argument, testing
from vicinal.cli.output import print_json, text_width
from vicinal.data.options import FileOptions
from vicinal.render.progress import showing_progress


@options.with_file_options()
def certify(
    data: Annotated[Path, data_argument("A table of true answers and predictions.")],
    target: Annotated[str, columns("--target COL", "The column of true answers.")],
    predictions: Annotated[
        str, columns("--predictions COL", "The predicted classes or values, not probabilities.")
    ],
    task: options.Task = None,
    drop: Annotated[
        list[str] | None, columns("--drop COL", "A column that the model did not use. Repeatable.")
    ] = None,
    trust: Annotated[
        list[str] | None,
        columns("--trust COL", "A suspected leak that is known at prediction time. Repeatable."),
    ] = None,
    kinds: options.Kinds = None,
    train: Annotated[
        Path | None,
        testing(
            "--train FILE",
            "The model's training rows, with their target. Rows of DATA that repeat them or share "
            "their identifier are left out, and a leak among their columns voids the bound.",
        ),
    ] = None,
    group: Annotated[
        str | None,
        testing("--group COL", "Count rows that share this column's value as one group."),
    ] = None,
    time: Annotated[
        str | None, testing("--time COL", "Treat the rows as one period, ordered by this column.")
    ] = None,
    split: Annotated[
        Literal["random", "ordered"] | None,
        testing("--split random|ordered", "Treat the rows as independent, or as a time series."),
    ] = None,
    confidence: options.Confidence = 0.95,
    as_json: options.Json = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """Bound any model's error, from a file of its predictions.

    Every row is a test row, so the bound holds only if these rows had no part in training or
    choosing the model. Other columns are optional. They reveal groups, time and duplicates, which
    the bound allows for. With --train, the model is also compared with baselines.

    \b
    Example:
      vicinal certify scored.csv --target churn --predictions guess --train train.csv
    """
    with showing_progress():
        result = vicinal.certify(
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
