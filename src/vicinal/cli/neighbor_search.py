"""The steps of a command's search: open the rows, choose a metric, search, and write the pairs.

They are apart from the options in `neighbors`, which --help must load without NumPy.
"""

import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from vicinal.base.arrays import Integers
from vicinal.base.errors import InputError, NotFiniteError
from vicinal.base.mapping import file_behind
from vicinal.base.memory import available_memory
from vicinal.base.progress import notice
from vicinal.cli.output import write_csv
from vicinal.data import limits
from vicinal.data.formats.arrays import infinite_value
from vicinal.data.formats.detect import map_file
from vicinal.data.options import GUESSED, FileFormat, Kind
from vicinal.data.pictures.files import WantedSize
from vicinal.data.pictures.folders import list_folder
from vicinal.data.points import Points, mapped_points, read_points, read_queries, sharded_points
from vicinal.kernels.neighborhoods import Neighborhoods, flattened
from vicinal.learning.words import learn_vocabulary
from vicinal.render.neighbors import PairTable, write_arrays
from vicinal.render.progress import Pause, showing_progress
from vicinal.search.approximate.recall import check_recall
from vicinal.search.duplicates import checked_radius
from vicinal.search.gpu.devices import checked_device
from vicinal.search.index import Index
from vicinal.search.metrics.catalog import NAN_METRICS, main_name
from vicinal.search.searchable import Searchable
from vicinal.search.segments.streamed import fits_whole

if TYPE_CHECKING:
    from vicinal.api.duplicates import Duplicates

_USUAL_K = 10


class Settings(NamedTuple):
    """The options that say how the rows are read, and how and where they are searched."""

    drop: Sequence[str] = ()
    kinds: Mapping[str, Kind] = {}
    file_format: FileFormat = GUESSED
    size: WantedSize = None
    metric: str | None = None
    recall: float | None = None
    seed: int = 0
    memory: int | None = None
    device: str | None = None
    scheduler: str | None = None


@contextmanager
def open_search(
    data: Path, queries: Path | None, settings: Settings, notes: list[str]
) -> Iterator[tuple[Searchable, Points, Points | None]]:
    """Give the index, its rows as they were read, and the queries as it takes them."""
    check_recall(settings.recall)
    if settings.scheduler is None:  # A cluster's GPUs are on its workers.
        checked_device(settings.device)
    vectors = rows = open_rows(data, settings, notes)
    asked = read_queries(queries, rows.schema, GUESSED, notes) if queries else None
    if rows.schema.texts:
        vocabulary = learn_vocabulary(np.random.default_rng(0).permutation(rows.values))
        vectors = rows._replace(values=vocabulary.vectors(rows.values))
        asked = asked and asked._replace(values=vocabulary.vectors(asked.values))
    metric = _choose_metric(vectors, asked, settings, notes)
    try:
        if settings.scheduler is None:
            extra = {"categorical": rows.categorical} if metric == "gower" else None
            index = Index(
                vectors.values,
                metric,
                metric_params=extra,
                recall=settings.recall,
                seed=settings.seed,
                device=settings.device,
                memory=settings.memory,
            )
            yield index, rows, asked
        else:
            from vicinal import distributed

            with distributed.connected(settings.scheduler) as client:
                remote = distributed.Index(
                    rows.values, metric, client=client, device=settings.device
                )
                yield remote, rows, asked
    except NotFiniteError as error:  # which does not know the value's place in the file
        if error.name != "X":
            raise
        if not error.is_nan:
            raise infinite_value(rows.origin, error.row) from None
        raise _cannot_measure(rows.missing(error.row, error.column), metric, False) from None


def open_rows(path: Path, settings: Settings, notes: list[str]) -> Points:
    """Open a cluster's shards, map an .npy file, or read anything else."""
    drop, kinds, file_format, size, *_ = settings
    if settings.scheduler is not None:
        from vicinal.distributed import read_shards

        return sharded_points(read_shards(path), str(path))
    if _holds_shards(path):
        raise InputError(
            f"{path} is a folder of .npy shards, which a Dask cluster searches. Give its address "
            "with --scheduler, or join them in one .npy file, which may be larger than memory."
        )
    array = None if path.is_dir() or size is not None else map_file(path)
    if array and not (drop or kinds or file_format.missing):
        return mapped_points(array)
    if array and array.values.nbytes > min(available_memory(), limits.MOST_ARRAY_BYTES):
        raise InputError(
            f"--drop and --kind read all of {path} into memory, and it is too large for that. "
            "Leave them out, or save just the columns to measure."
        )
    if settings.memory:
        raise InputError(
            f"--memory is for an uncompressed .npy file of numbers, and {path} is not one, so it "
            "would be read whole. Leave out --memory, or save the rows with numpy.save."
        )
    return read_points(path, drop, kinds, file_format, notes, size)


def _holds_shards(path: Path) -> bool:
    if not any(path.glob("*.npy")):
        return False
    with suppress(InputError):
        list_folder(path, "picture")
        return False  # such as the pictures' labels
    return True


def _choose_metric(
    rows: Points, queries: Points | None, settings: Settings, notes: list[str]
) -> str:
    """Give the metric that was named or one that suits the rows, and check that it can be used."""
    if (metric := settings.metric) is not None and main_name(metric) == "pyfunc":
        raise InputError("A function can be the metric only in Python. Give a metric's name.")
    categories = rows.schema.categories
    mixed = categories and f"{rows.origin.name}: column {categories[0].name!r} holds categories"
    # gower needs the rows in memory. Larger data is not read here, as the search will check it.
    fits = _fits_in_memory(rows, settings)
    missing = rows.first_missing() if fits else None
    if metric is None and rows.schema.texts:
        metric = "cosine"
        notes.append("The texts are compared by the cosine distance of their TF-IDF vectors.")
    if metric is None:
        # The queries play no part in the choice, so that a row's answer is the same in any file.
        metric = "gower" if mixed or missing else "euclidean"
        reason = f"{mixed or missing}, so the" if metric == "gower" else "The"
        notes.append(f"{reason} metric is {metric}. --metric picks another.")
    if mixed and metric not in ("gower", "hamming"):
        raise InputError(
            f"{mixed}, which {metric} cannot measure. Use --metric gower, or leave the column out "
            "with --drop."
        )
    # All the queries are checked now, so that a bad one cannot cut the output short hours later.
    in_queries = queries.first_missing() if queries else None
    if (missing := missing or in_queries) and metric not in NAN_METRICS:
        raise _cannot_measure(missing, metric, fits, bool(mixed))
    return metric


def _fits_in_memory(rows: Points, settings: Settings) -> bool:
    if settings.scheduler is not None:
        return False
    is_mapped = file_behind(rows.values) is not None
    return not is_mapped or fits_whole("gower", rows.values, settings.memory)


def _cannot_measure(missing: str, metric: str, fits: bool, mixed: bool = False) -> InputError:
    others = "gower" if mixed else "gower or nan_euclidean"
    cure = f", or use --metric {others}" if fits else f". {others} would need DATA to fit in memory"
    return InputError(f"{missing}, which {metric} cannot measure. Fill it in{cure}.")


def duplicates_within(data: Path, radius: float, settings: Settings) -> "Duplicates":
    """Group the rows that `vicinal neighbors` would pair within the radius."""
    from vicinal.api.duplicates import Duplicates  # slow to import, and neighbors does without it
    from vicinal.model.split.copies import Copies

    radius, notes = checked_radius(radius), list[str]()
    with open_search(data, None, settings, notes) as (index, rows, _):
        assert isinstance(index, Index)
        has_gaps = index.metric in NAN_METRICS and rows.first_missing()
        groups = _groups_by_pattern(index, radius) if has_gaps else index.duplicates(radius)
    copies = [Copies("radius", groups)]
    texts = rows.values[:, 0] if rows.schema.texts else None
    files = rows.origin.files if rows.schema.pictures else None
    pictures = [] if files is None else [data / each for each in files]
    return Duplicates(copies, rows.origin, notes, rows.identifiers, texts, pictures)


def _groups_by_pattern(index: Index, radius: float) -> Integers:
    """Link only rows that lack the same cells, since a row with gaps is near many that differ."""
    from vicinal.model.split.groups import members

    groups, values = np.arange(len(index)), index.rows
    missing = np.packbits(np.isnan(values), axis=1)  # which sorts several times as fast
    patterns = np.unique(missing, axis=0, return_inverse=True)[1].ravel()
    for rows in members(patterns).values():
        if len(rows) > 1:
            part = Index(values[rows], index.metric, metric_params=index.metric_params)
            groups[rows] = rows[part.duplicates(radius)]
    return groups


def write_neighbors(
    data: Path,
    queries: Path | None,
    k: int | None,
    radius: float | None,
    settings: Settings,
    out: Path | None,
) -> int:
    """Write each batch as it comes, and count the pairs. A file appears only when complete."""
    notes: list[str] = []
    with (
        showing_progress() as paused,
        open_search(data, queries, settings, notes) as (index, rows, asked),
    ):
        if radius is None:
            k = k or max(1, min(_USUAL_K, len(index) - (asked is None)))
        table = PairTable((asked or rows).origin, rows.origin)
        with closing(_batches(index, asked, k, radius)) as batches:
            answers = _with_notes(batches, index, notes, paused)
            if out is None:
                _print_pairs(answers, table, paused)
            elif out.suffix.lower() == ".npz":
                return write_arrays(answers, out, k)
            else:
                write_csv(chain.from_iterable(map(table.blocks, answers)), out)
    return table.n_pairs


def _batches(
    index: Searchable, queries: Points | None, k: int | None, radius: Any
) -> Generator[Neighborhoods, None, None]:
    """Each query's k nearest, or without a k those within the radius."""
    vectors = queries.values if queries else None
    try:
        if k is None:
            yield from index.neighborhood_batches(vectors, radius)
        else:
            yield from (flattened(*table) for table in index.query_batches(vectors, k))
    except OSError as error:  # such as a lost connection, which the writer would blame on its file
        raise InputError(f"The search failed: {error}. Run it again once that is fixed.") from None


def _with_notes(
    answers: Iterator[Neighborhoods], index: Searchable, notes: list[str], paused: Pause
) -> Iterator[Neighborhoods]:
    """Give the notes with the first batch, which settles the recall, and not before an error."""
    for number, found in enumerate(answers):
        if number == 0:
            bound = index.recall_bound if isinstance(index, Index) else None
            with paused():
                for note in [*notes, str(bound)] if bound else notes:
                    notice(note)
        yield found


def _print_pairs(answers: Iterator[Neighborhoods], table: PairTable, paused: Pause) -> None:
    stream = sys.stdout.buffer
    try:
        for found in answers:
            # A pipe's first batch may reach the terminal too, as through head or less.
            may_show = stream.isatty() or not (table.n_queries or stream.seekable())
            with paused() if may_show else nullcontext():
                stream.writelines(table.blocks(found))
                stream.flush()
    except InputError as error:
        if not table.n_queries:
            raise
        raise InputError(
            f"{error} The output is incomplete: it ends before query {table.n_queries}."
        ) from None
