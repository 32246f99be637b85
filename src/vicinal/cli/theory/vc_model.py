"""vicinal theory vc-model."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from vicinal.cli import options
from vicinal.cli.theory.showing import PlotOut, Seed, show
from vicinal.data.options import FileOptions


@options.with_file_options()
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
    as_json: options.Json = False,
    **file_options: Unpack[FileOptions],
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
            **file_options,
        ),
        as_json,
        out,
        overwrite,
    )
