"""A Parquet file, or a folder of its parts, to a `Table`."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.base.wording import listing
from vicinal.data import limits
from vicinal.data.formats.frames import wrap_arrow
from vicinal.data.formats.input_file import InputFile
from vicinal.data.spelling import natural_key
from vicinal.data.table import Table

_BYTES_PER_CELL = 8
_ROWS_PER_PIECE = 100


def parquet_parts(folder: Path) -> list[Path]:
    """List a folder of parts, as Spark and Dask write them. Any other folder has none."""
    found = sorted(each for each in folder.glob("*") if not each.name.startswith(("_", ".")))
    parts = []
    for path in found:
        if "=" in path.name and path.is_dir():
            parts += parquet_parts(path)
        elif path.suffix.lower() in (".parquet", ".parq", ".pq"):
            parts.append(path)
    return sorted(parts, key=lambda path: natural_key(str(path)))


def is_parquet(file: InputFile) -> bool:
    return file.start.startswith(b"PAR1\x15")


def read_parquet(file: InputFile) -> Table:
    file.check_expansion()
    file.check_no_sheet()
    return wrap_arrow(_read(file.stream, file.size, file.name, file.notes), file.name)


def read_parts(folder: Path, parts: list[Path]) -> Table:
    """Read a folder's parts as one table. A folder within it, such as year=2024, is a column."""
    name, notes, tables, n_bytes = str(folder), list[str](), [], 0
    for path in parts:
        with open_input(path) as stream:
            table = _read(stream, path.stat().st_size, str(path), notes)
        for key, _, value in (each.partition("=") for each in path.relative_to(folder).parts[:-1]):
            text = "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            if key not in table.column_names:
                table = table.append_column(key, _arrow(name).repeat(text, len(table)))
        tables.append(table)
        n_bytes += table.nbytes
        limits.check_count(name, n_bytes, limits.MOST_ARRAY_BYTES, "bytes or more")
    try:
        whole = _arrow(name).concat_tables(tables, promote_options="permissive")
    except _arrow(name).ArrowException as error:
        raise InputError(
            f"The parts of {name} have different columns ({error}). "
            "Give them the same columns, or name one part's file."
        ) from None
    return replace(wrap_arrow(whole, name), notes=tuple(notes[:1]))


def _arrow(name: str) -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        hint = "Install it with pip install pyarrow, or save the data as CSV."
        raise InputError(f"{name} is in Parquet, which needs pyarrow. {hint}") from None
    return pyarrow


def _read(stream: IO[bytes], size: int, name: str, notes: list[str]) -> Any:
    """Read the columns of values and of vectors, once the file's size is known to be safe."""
    pa = _arrow(name)
    most_bytes = limits.most_expanded_bytes(size, limits.MOST_ARRAY_BYTES)
    # As nanoseconds, the old INT96 dates would overflow after the year 2262.
    opened = partial(pa.parquet.ParquetFile, stream, coerce_int96_timestamp_unit="us")
    try:
        file = opened()
        types = {field.name: _plain_type(field.type, pa) for field in file.schema_arrow}
        # pandas stores a frame's unnamed index as a column.
        wanted = [h for h, kind in types.items() if kind and not h.startswith("__index_level_")]
        _check_footer(file.metadata, len(wanted), name, most_bytes)
        flat = [heading for heading in wanted if not pa.types.is_nested(types[heading])]
        packed, columns, total = opened(read_dictionary=flat), {}, 0
        for heading in wanted:
            pieces = []
            for piece in _pieces(heading, packed, file, heading not in flat):
                total += _unpacked_bytes(piece)
                limits.check_expansion(name, total, most_bytes)
                pieces.append(piece.cast(types[heading]))
            columns[heading] = pa.chunked_array(pieces, types[heading])
        table = pa.table(columns)
        table.validate(full=True)
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, LookupError) as error:
        raise InputError(f"{name} is damaged or incomplete ({error}). Copy it again.") from None
    if others := [heading for heading, kind in types.items() if not kind]:
        notes.append(f"Left out {listing(others, 3)} in {name}, whose type is not supported.")
    return table


def _plain_type(kind: Any, pa: Any) -> Any:
    """Give the type to read a column as, or None if it cannot be used."""
    kind = getattr(kind, "storage_type", kind) if hasattr(kind, "shape") else kind  # a tensor
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):
        return pa.large_string() if pa.types.is_string_view(kind) else pa.large_binary()
    inner = kind
    while pa.types.is_nested(inner) and hasattr(inner, "value_type"):
        inner = inner.value_type
    if inner is not kind:
        return kind if pa.types.is_floating(inner) or pa.types.is_integer(inner) else None
    opaque = isinstance(kind, pa.BaseExtensionType) or pa.types.is_fixed_size_binary(kind)
    return None if opaque or pa.types.is_nested(kind) else kind


def _check_footer(footer: Any, width: int, name: str, most_bytes: int) -> None:
    # Only the row groups: asking about a damaged column chunk makes pyarrow abort the process.
    groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
    n_rows = sum(abs(group.num_rows) for group in groups)
    limits.check_count(name, n_rows, limits.MOST_LINES, "rows")
    limits.check_count(name, width, limits.MOST_COLUMNS, "columns")
    limits.check_count(name, n_rows * width, limits.MOST_CELLS, "cells")
    stored = sum(abs(group.total_byte_size) for group in groups)
    limits.check_expansion(name, max(stored, _BYTES_PER_CELL * n_rows * width), most_bytes)


def _pieces(heading: str, packed: Any, plain: Any, is_nested: bool) -> Iterator[Any]:
    """Yield a column in parts that can be measured before they fill the memory."""
    with suppress(OSError):  # Delta-encoded text cannot be read as a dictionary.
        if not is_nested:
            return iter(packed.read([heading]).column(0).chunks)
    return (batch.column(0) for batch in plain.iter_batches(_ROWS_PER_PIECE, None, [heading]))


def _unpacked_bytes(piece: Any) -> int:
    """Measure a piece once it is decoded, since a dictionary stores each text only once."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not pa.types.is_dictionary(piece.type) or pa.types.is_primitive(piece.type.value_type):
        return piece.nbytes
    return pc.sum(pc.binary_length(piece.dictionary).take(piece.indices)).as_py() or 0
