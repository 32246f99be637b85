"""vicinal neighbors and duplicates, which search rows that have no target."""

import sys
from itertools import product
from pathlib import Path
from typing import Annotated, Unpack

import vicinal
from vicinal.base.errors import InputError
from vicinal.base.memory import checked_memory
from vicinal.base.progress import notice
from vicinal.base.wording import counted
from vicinal.cli import options
from vicinal.cli.options import data_argument, output, searching
from vicinal.cli.output import check_csv_name, check_output_file, print_lines, write_csv
from vicinal.data.options import FileFormat, FileOptions
from vicinal.render.progress import showing_progress

# No option of the first list goes with one of the second.
_CONFLICTS = [
    (["-k"], ["--radius"], "Both {} and {} were given. Give only one."),
    (
        ["--radius", "--device", "--scheduler"],
        ["--recall"],
        "A search by {} is always exact. Leave out {}.",
    ),
    (
        ["--recall"],
        ["--memory"],
        "{} holds all rows in memory, so it cannot keep to {}. Give only one.",
    ),
    (["--memory"], ["--scheduler"], "A cluster's workers have their own limits. Leave out {}."),
    (
        ["--memory", "--scheduler"],
        ["--drop", "--kind", "--size"],
        "{} searches arrays as they are stored, so {} does not apply. Leave one out, or save just "
        "the numbers to measure with numpy.save.",
    ),
]

Rows = Annotated[
    Path,
    data_argument(
        "A table (CSV, Excel, Parquet, JSON), an array (.npy, .npz, IDX, LIBSVM), or a folder of "
        "pictures or texts."
    ),
]
Metric = Annotated[
    str | None,
    searching(
        "--metric NAME",
        "Such as cosine, manhattan, seuclidean or haversine. [default: euclidean; cosine of TF-IDF "
        "vectors for text; gower with categories or missing values]",
    ),
]


@options.with_file_options(dates=False)
def neighbors(
    data: Rows,
    queries: Annotated[
        Path | None,
        searching("--queries PATH", "The rows to find neighbors for. [default: DATA's own rows]"),
    ] = None,
    k: Annotated[
        int | None, searching("-k N", "Neighbors for each query. [default: 10]", min=1)
    ] = None,
    radius: Annotated[
        float | None, searching("--radius R", "List all rows within this distance, in place of -k.")
    ] = None,
    metric: Metric = None,
    recall: Annotated[
        float | None,
        searching("--recall R", "Search approximately, for at least this share of the neighbors."),
    ] = None,
    seed: Annotated[int, searching("--seed N", "Seeds the approximate search.", min=0)] = 0,
    memory: Annotated[
        str | None,
        searching(
            "--memory SIZE",
            "The memory for searching an .npy file, such as 2GB. The file itself may be larger. "
            "[default: half of what is free]",
        ),
    ] = None,
    device: Annotated[
        str | None,
        searching("--device NAME", "cuda or cuda:N searches on a GPU, which is experimental."),
    ] = None,
    scheduler: Annotated[
        str | None,
        searching(
            "--scheduler ADDRESS",
            "Search on the Dask cluster at tcp://HOST:PORT. DATA is then a folder of .npy shards.",
        ),
    ] = None,
    drop: options.Drop = None,
    kinds: options.Kinds = None,
    size: options.Size = None,
    out: Annotated[
        Path | None,
        output("--out FILE", "Where to write. NAME.npz gets arrays. [default: standard output]"),
    ] = None,
    overwrite: options.Overwrite = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """Write each row's nearest neighbors, as CSV or arrays.

    The search is exact without --recall, and --memory, --device and --scheduler change no byte of
    the output. Columns are not rescaled unless the metric does so. Identifiers and dates are left
    out with a notice, but a label counts like any column, so give it to --drop.

    \b
    The CSV has a line for each pair:
      query, neighbor             row numbers, from 0
      rank, distance              the rank is 1 for the nearest
      query_line, neighbor_line   for a text file, the rows' lines, from 1
      query_file, neighbor_file   for a folder, the files' paths within it

    An .npz file is faster to write. It holds distances and indices, of shape (queries, k). With
    --radius they are flat, and the pairs of query i are at offsets[i]:offsets[i + 1].

    \b
    Examples:
      vicinal neighbors people.csv -k 5
      vicinal neighbors vectors.npy --queries new.npy --metric cosine --out pairs.csv
      vicinal neighbors vectors.npy --memory 2GB --out graph.npz
    """
    from vicinal.cli.neighbor_search import Settings, write_neighbors

    given: dict[str, object] = {"-k": k, "--radius": radius, "--recall": recall, "--memory": memory}
    given |= {"--device": None if device == "cpu" else device, "--scheduler": scheduler}
    given |= {"--drop": drop or None, "--kind": kinds or None, "--size": size}
    for firsts, seconds, message in _CONFLICTS:
        for first, second in product(firsts, seconds):
            if given[first] is not None and given[second] is not None:
                raise InputError(message.format(first, second))
    if out:
        check_output_file(out, [data, queries], overwrite)
        if out.suffix.lower() != ".npz":
            check_csv_name(out, endings=".csv, or in .npz for arrays")
    reading = drop or (), options.kinds_by_column(kinds), FileFormat(**file_options), size
    settings = Settings(*reading, metric, recall, seed, checked_memory(memory), device, scheduler)
    pairs = write_neighbors(data, queries, k, radius, settings, out)
    if out:
        notice(f"Wrote {counted(pairs, 'pair')} to {out}")


@options.with_file_options()
def duplicates(
    data: Rows,
    radius: Annotated[
        float | None,
        searching(
            "--radius R",
            "Instead, link all rows within this distance, as in vicinal neighbors, if they lack "
            "the same cells.",
        ),
    ] = None,
    metric: Metric = None,
    drop: options.Drop = None,
    kinds: options.Kinds = None,
    size: options.Size = None,
    out: Annotated[
        Path | None, output("--out FILE", "Where to write the CSV. [default: standard output]")
    ] = None,
    overwrite: options.Overwrite = False,
    **file_options: Unpack[FileOptions],
) -> None:
    """List duplicate rows, and which one of each group to keep.

    It finds exact copies, rows with nearly equal measurements, texts from one template, and edited
    versions of a picture. Copies may differ in identifiers, so give --drop any other column in
    which they may differ. DATA is never changed. Look at the groups before you delete rows.

    \b
    The CSV has a line for each row that has a duplicate, with its identifiers and:
      row           its number, from 0
      line, file    its line in a text file or sheet, from 1, or its path within a folder
      group         a number that linked rows share; a chain of links can join unlike rows
      keep          True for the first row of a group or, of pictures, for the largest file
      kind          exact, near, template, picture or radius
      original      the row that it repeats

    \b
    Examples:
      vicinal duplicates customers.csv --drop signup_date --out copies.csv
      vicinal duplicates vectors.npy --metric cosine --radius 0.05
    """
    if metric is not None and radius is None:
        raise InputError("--metric needs a radius. Give --radius too, or leave out --metric.")
    if out:
        check_output_file(out, [data], overwrite)
        check_csv_name(out)
    named, left_out = options.kinds_by_column(kinds), drop or ()
    with showing_progress():
        if radius is None:
            found = vicinal.find_duplicates(
                data, drop=left_out, kinds=named, size=size, **file_options
            )
        else:
            from vicinal.cli.neighbor_search import Settings, duplicates_within

            settings = Settings(left_out, named, FileFormat(**file_options), size, metric)
            found = duplicates_within(data, radius, settings)
    write_csv(found.csv_blocks(), out)
    if out:
        print_lines([*found.lines(), ("Wrote", str(out))])
    else:
        print_lines(found.lines(), stream=sys.stderr)
