"""A Parquet file to a `Table`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from vicinal.base.errors import InputError
from vicinal.base.wording import listing
from vicinal.data import limits
from vicinal.data.columns.spelling import natural_key
from vicinal.data.formats.frames import wrap_frame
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


def read_parquet(stream: IO[bytes], size: int, name: str) -> Table:
    """Read the columns that hold one value a row, once the file's size is known to be safe."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError(
            f"{name} is a Parquet file, which needs pyarrow. Install it with "
            "pip install pyarrow, or save the data as CSV."
        ) from None
    most_bytes = min(limits.MOST_ARRAY_BYTES, limits.most_expanded_bytes(size))
    try:
        file = pq.ParquetFile(stream)
        types = {field.name: field.type for field in file.schema_arrow}
        nested = [heading for heading, kind in types.items() if not _is_plain(kind)]
        # pandas stores a frame's unnamed index as a column.
        wanted = [h for h in types if h not in nested and not h.startswith("__index_level_")]
        _check_footer(file.metadata, len(wanted), name, most_bytes)
        packed = pq.ParquetFile(stream, read_dictionary=wanted)
        columns, total = {}, 0
        for heading in wanted:
            pieces = []
            for piece in _pieces(heading, packed, file):
                total += _unpacked_bytes(piece)
                limits.check_expansion(name, total, most_bytes)
                pieces.append(piece.cast(types[heading]))
            columns[heading] = pa.chunked_array(pieces, types[heading])
        frame = pa.table(columns).to_pandas(integer_object_nulls=True, split_blocks=True)
    except InputError:
        raise
    except (pa.ArrowException, ValueError, OverflowError, LookupError) as error:
        raise InputError(f"{name} is damaged or incomplete ({error}). Copy it again.") from None
    notes = [f"Left out {listing(nested)} in {name}: not one number, date or text a row."]
    return replace(wrap_frame(frame, name), notes=tuple(notes) if nested else ())


def _is_plain(kind: Any) -> bool:
    import pyarrow as pa

    opaque = isinstance(kind, pa.BaseExtensionType) or pa.types.is_fixed_size_binary(kind)
    return not (opaque or pa.types.is_nested(kind))


def _check_footer(footer: Any, width: int, name: str, most_bytes: int) -> None:
    # Only the row groups: asking about a damaged column chunk makes pyarrow abort the process.
    groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
    n_rows = sum(abs(group.num_rows) for group in groups)
    limits.check_count(name, n_rows, limits.MOST_LINES, "rows")
    limits.check_count(name, width, limits.MOST_COLUMNS, "columns")
    limits.check_count(name, n_rows * width, limits.MOST_CELLS, "cells")
    stored = sum(abs(group.total_byte_size) for group in groups)
    limits.check_expansion(name, max(stored, _BYTES_PER_CELL * n_rows * width), most_bytes)


def _pieces(heading: str, packed: Any, plain: Any) -> Iterator[Any]:
    """Yield a column in parts that can be measured before they fill the memory."""
    try:
        yield from packed.read([heading]).column(0).chunks
    except OSError:  # delta-encoded text cannot be read as a dictionary
        yield from (
            batch.column(0) for batch in plain.iter_batches(_ROWS_PER_PIECE, None, [heading])
        )


def _unpacked_bytes(piece: Any) -> int:
    """A dictionary stores a long text once, however many rows hold it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not pa.types.is_dictionary(piece.type) or pa.types.is_primitive(piece.type.value_type):
        return piece.nbytes
    return pc.sum(pc.binary_length(piece.dictionary).take(piece.indices)).as_py() or 0
