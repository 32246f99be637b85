"""A Parquet file to a `Table`."""

from dataclasses import replace
from typing import IO, Any

from vicinal.base.errors import InputError
from vicinal.data import limits
from vicinal.data.memory import wrap_frame
from vicinal.data.spelling import listing
from vicinal.data.table import Table

_BYTES_PER_CELL = 8


def read_parquet(stream: IO[bytes], size: int, name: str) -> Table:
    """Read the columns that hold one value a row, once the file's size is known to be safe."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise InputError(
            f"{name} is a Parquet file, which needs pyarrow. Install it with "
            "pip install 'vicinal[parquet]', or save the data as CSV."
        ) from None
    most_bytes = min(limits.MOST_ARRAY_BYTES, limits.most_expanded_bytes(size))
    try:
        file = pq.ParquetFile(stream)
        types = {field.name: field.type for field in file.schema_arrow}
        nested = [heading for heading, kind in types.items() if not _is_plain(kind)]
        # pandas stores a frame's unnamed index as a column.
        wanted = [h for h in types if h not in nested and not h.startswith("__index_level_")]
        packed = _check_footer(file.metadata, set(wanted), name, most_bytes)
        table = pq.ParquetFile(stream, read_dictionary=packed).read(wanted)
        limits.check_expansion(name, sum(map(_unpacked_bytes, table.columns)), most_bytes)
        table = table.cast(pa.schema([(each, types[each]) for each in table.column_names]))
        frame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except InputError:
        raise
    except (pa.ArrowException, ValueError, OverflowError) as error:
        raise InputError(f"{name} is damaged or incomplete ({error}). Copy it again.") from None
    notes = [f"Left out {listing(nested)} in {name}: not one number, date or text a row."]
    return replace(wrap_frame(frame, name), notes=tuple(notes) if nested else ())


def _is_plain(kind: Any) -> bool:
    import pyarrow as pa

    opaque = isinstance(kind, pa.BaseExtensionType) or pa.types.is_fixed_size_binary(kind)
    return not (opaque or pa.types.is_nested(kind))


def _check_footer(footer: Any, wanted: set[str], name: str, most_bytes: int) -> list[str]:
    """Refuse a file that is too large, and name the text columns stored as a dictionary."""
    groups = [footer.row_group(i) for i in range(footer.num_row_groups)]
    n_rows = sum(group.num_rows for group in groups)
    limits.check_count(name, n_rows, limits.MOST_LINES, "rows")
    limits.check_count(name, len(wanted), limits.MOST_COLUMNS, "columns")
    limits.check_count(name, n_rows * len(wanted), limits.MOST_CELLS, "cells")
    chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
    chunks = [chunk for chunk in chunks if chunk.path_in_schema in wanted]
    stored = sum(chunk.total_uncompressed_size for chunk in chunks)
    limits.check_expansion(name, max(stored, _BYTES_PER_CELL * n_rows * len(wanted)), most_bytes)
    texts = (chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY")
    return list({chunk.path_in_schema for chunk in texts if chunk.has_dictionary_page})


def _unpacked_bytes(column: Any) -> int:
    """A dictionary stores a long text once, however many rows hold it."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if not pa.types.is_dictionary(column.type) or pa.types.is_primitive(column.type.value_type):
        return column.nbytes
    lengths = (pc.binary_length(each.dictionary).take(each.indices) for each in column.chunks)
    return sum(pc.sum(each).as_py() or 0 for each in lengths)
