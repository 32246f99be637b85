"""vicinal pca."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Unpack

from vicinal.base.errors import InputError
from vicinal.base.files import check_destination, claim, user_path
from vicinal.cli import options
from vicinal.cli.options import columns, data_argument, learning, output
from vicinal.cli.output import check_output_file, data_name, print_json, print_lines
from vicinal.data.options import FileFormat, FileOptions
from vicinal.render.progress import showing_progress


@options.with_file_options(dates=False)
def pca(
    data: Annotated[Path, data_argument("A table, an array or a folder of pictures.")],
    components: Annotated[
        str | None,
        learning(
            "--components N|SHARE",
            "How many to keep: a number, a share of the variance such as 0.9 or 90%, or all. "
            "[default: 95%, but from 2 to 200]",
        ),
    ] = None,
    standardize: Annotated[
        bool | None,
        learning(
            "--standardize/--no-standardize",
            "Divide each column by its standard deviation. By default this is on for tables, and "
            "off for arrays and pictures. Turn it off for a table of pixels or embeddings.",
        ),
    ] = None,
    target: Annotated[
        str | None, columns("--target COL", "A column that colors the map and is not decomposed.")
    ] = None,
    labels: options.Labels = None,
    drop: options.Drop = None,
    kinds: options.Kinds = None,
    size: options.Size = None,
    out: Annotated[
        Path | None, output("--out FOLDER", "Where to write. [default: DATA's name + -pca]")
    ] = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """Find principal components, and write them with charts.

    Only columns of numbers are decomposed, and a missing cell gets its column's mean. Arrays get
    .npy and .npz files in place of CSV. The folder holds:

    \b
      codes.csv       each row's coordinates on the components, beside its other columns
      loadings.csv    the components: a row is about mean + scale * (codes @ components)
      variance.csv    each component's variance and share, drawn in variance.png
      map.png         the rows on the first two components
      loadings.png    the columns that weigh most; for pictures there are mean.png,
                      components.png and reconstructions.png instead

    \b
    Examples:
      vicinal pca penguins.csv --target species --drop year
      vicinal pca faces/ --components 80
    """
    wanted = _wanted(components)

    from vicinal.components.measure import find_components
    from vicinal.components.read import read_measurements
    from vicinal.components.show import FILES, summary, summary_lines, write_results

    data = user_path(data)
    folder = user_path(out) if out else Path(f"{data_name(data)}-pca")
    _check_folder(folder, FILES, data, labels, overwrite)
    with showing_progress():
        rows = read_measurements(
            data,
            target=target,
            labels=labels,
            drop=drop or (),
            kinds=options.kinds_by_column(kinds),
            size=size,
            file_format=FileFormat(**file_options),
        )
        result = find_components(rows, wanted, standardize)
        paths = write_results(result, folder)
    if as_json:
        print_json(summary(result) | {"files": [str(path) for path in paths]})
    else:
        wrote = "Wrote", f"{folder}: {', '.join(path.name for path in paths)}"
        print_lines([*summary_lines(result), wrote])


def _check_folder(
    folder: Path, files: Iterable[str], data: Path, labels: Path | None, overwrite: bool
) -> None:
    """Refuse a folder that cannot or must not be written, before any work is done."""
    if data.is_dir() and folder.resolve().is_relative_to(data.resolve()):
        raise InputError(
            f"The results would go to {folder}, among the pictures, and later be read as such. "
            "Give --out a folder somewhere else."
        )
    if not os.path.lexists(folder):
        check_destination(folder)
    elif not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --out the name of a folder.")
    for path in (folder / name for name in files):
        claim(path, overwrite=overwrite)
        if folder.is_dir():
            check_output_file(path, [data, labels], overwrite)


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
