"""vicinal pca."""

import re
from pathlib import Path
from typing import Annotated, Unpack

import typer

from vicinal.base.errors import InputError
from vicinal.cli import options
from vicinal.cli.output import check_not_an_input, data_name, print_json, text_width
from vicinal.data.options import FileFormat, FileOptions, checked_kinds


@options.with_file_options(dates=False)
def pca(
    data: Annotated[
        Path,
        typer.Argument(
            metavar="DATA",
            help="A table (CSV, Excel, Parquet, JSON Lines), an array (.npy, .npz, IDX) or a "
            "folder of pictures.",
        ),
    ],
    components: Annotated[
        str | None,
        typer.Option(
            metavar="N|SHARE",
            help="How many to keep: a number, a share of the variance such as 0.9 or 90%, or all. "
            "[default: 95%, but from 2 to 200]",
        ),
    ] = None,
    target: Annotated[
        str | None,
        typer.Option(metavar="COL", help="A column that colors the map and is not decomposed."),
    ] = None,
    labels: options.Labels = None,
    drop: options.Drop = None,
    standardize: Annotated[
        bool | None,
        typer.Option(
            "--standardize/--no-standardize",
            help="Divide each column by its standard deviation. [default: only in a table]",
        ),
    ] = None,
    size: options.Size = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to write. [default: NAME-pca]")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace results that are in the folder.")
    ] = False,
    as_json: options.Json = False,
    kinds: options.Kinds = None,
    **file_options: Unpack[FileOptions],
) -> None:
    """Find principal components, and write their codes and charts."""
    wanted = _wanted(components)

    from vicinal.components.measure import find_components
    from vicinal.components.read import read_measurements
    from vicinal.components.show import FILES, check_folder, summary, summary_lines, write_results
    from vicinal.render.progress import showing_progress
    from vicinal.render.text import layout

    data = data.expanduser()
    folder = out.expanduser() if out else Path(f"{data_name(data)}-pca")
    for file in FILES:
        check_not_an_input(folder / file, [data, labels])
    check_folder(folder, data, overwrite)
    with showing_progress():
        rows = read_measurements(
            data,
            target=target,
            labels=labels,
            drop=drop or (),
            kinds=checked_kinds(options.kinds_by_column(kinds)),
            size=size,
            file_format=FileFormat(**file_options),
        )
        result = find_components(rows, wanted, standardize)
        paths = write_results(result, folder)
    if as_json:
        print_json(summary(result) | {"files": [str(path) for path in paths]})
    else:
        wrote = "Wrote", f"{folder}: {', '.join(path.name for path in paths)}"
        print(layout([*summary_lines(result), wrote], text_width()))


def _wanted(text: str | None) -> int | float | None:
    """Read a count, or a share of the variance, which is 1.0 for all."""
    if text is None:
        return None
    spelled = "100%" if text.strip().lower() == "all" else text.replace(" ", "")
    if re.fullmatch(r"0*[1-9][0-9]{0,9}", spelled):
        return int(spelled)
    # 1,000 is not a share with a decimal comma.
    if share := re.fullmatch(r"([0-9]*[.,]?[0-9]+)%|(0?[.,][0-9]+|1\.0+)", spelled):
        value = float((share[1] or share[2]).replace(",", ".")) / (100 if share[1] else 1)
        if 0 < value <= 1:
            return value
    raise InputError(
        "--components takes a number such as 10, a share of the variance such as 0.9 or 90%, or "
        f"all, not {text!r}."
    )
