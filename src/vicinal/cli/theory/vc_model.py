"""vicinal theory vc-model."""

from pathlib import Path
from typing import Annotated

import typer

from vicinal.cli import options
from vicinal.cli.theory.showing import PlotOut, Seed, show


def vc_model(
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="A table or an array, with two classes.")
    ],
    target: options.Target = None,
    labels: options.Labels = None,
    drop: options.Drop = None,
    kinds: options.Kinds = None,
    group: options.Group = None,
    time: options.Time = None,
    split: options.Split = None,
    confidence: Annotated[
        float, typer.Option(metavar="P", help="The least chance that each bound is true.")
    ] = 0.95,
    seed: Seed = 0,
    out: PlotOut = Path("vc-model.png"),
    overwrite: options.Overwrite = False,
    encoding: options.Encoding = None,
    sheet: options.Sheet = None,
    header: options.Header = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    day_first: options.DayFirst = None,
    skip: options.Skip = None,
    as_json: options.Json = False,
) -> None:
    """Set a linear classifier's VC bound beside its test's.

    The VC bound needs no test rows, but pays for every hypothesis that might have been learned.
    The hold-out bound pays for one. DATA is read and split as by vicinal fit.
    """
    from vicinal import experiments

    show(
        lambda: experiments.vc_model(
            data,
            labels,
            target=target,
            drop=drop or (),
            kinds=options.kinds_by_column(kinds),
            group=group,
            time=time,
            split=split,
            confidence=confidence,
            seed=seed,
            encoding=encoding,
            sheet=sheet,
            header=header,
            separator=separator,
            decimal=decimal,
            day_first=day_first,
            skip=skip,
        ),
        as_json,
        out,
        overwrite,
    )
