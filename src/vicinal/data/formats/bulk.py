"""The rows of a large, regular text file, by pandas' parser. `grid` reads any other."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.dtypes import StringDType

from vicinal.base.threads import in_threads, thread_count
from vicinal.data.columns.numbers import BLANKS, SHOWS_POINT, are_whole
from vicinal.data.columns.spelling import factorize
from vicinal.data.formats.layout import Layout
from vicinal.data.table import Cells, Origin

FEWEST_BYTES = 2_000_000
"""Below this, importing pandas takes longer than it saves."""
_SAMPLED_LINES, _SAMPLED_BYTES = 2000, 1_000_000
_BLOCK_BYTES = 1 << 22
# With so few values, a column may be labels, whose spelling counts.
_MOST_LABELS = 20
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_FRACTION = re.compile(r"-0|[-+]?[0-9]*(?:\.[0-9]+(?:[eE][-+]?[0-9]+)?|[0-9][eE][-+]?[0-9]+)")


def read_in_bulk(
    content: bytes, n_lines: int, quoting: Any, verbatim: bool, layout: Layout, origin: Origin
) -> list[Cells] | None:
    """Give the columns, or None unless each line below the header is one whole row of data.

    Unless they are wanted `verbatim`, plain numbers go straight to floats.
    """
    if len(content) < FEWEST_BYTES or not layout.records or b"\0" in content:
        return None
    first, width, stream = layout.records[0][0], layout.width, io.BytesIO(content)
    for _ in range(first - 1):
        stream.readline()
    start, separator = stream.tell(), origin.separator or ","
    has_quotes = content.find(b'"', start) > 0
    # Skipping spaces is slow, and only matters before a quotation mark or between spaces.
    skips = separator == " " or (has_quotes and f'{separator} "'.encode() in content)
    dialect = {"delimiter": separator, "quoting": quoting, "skipinitialspace": skips}
    if not separator.isascii() or not (sample := _sample(content, start, width, dialect)):
        return None
    has_points = not verbatim and origin.file_format.decimal != ","
    kinds = [_kind(texts, verbatim, has_points) for texts in sample]
    lines = np.arange(first, n_lines + 1)
    try:
        columns = _parse(content, start, kinds, dialect, replace(origin, lines=lines))
    except (ValueError, IndexError):
        return None
    if len(columns[0].stored) != len(lines) or _has_other_rows(columns, layout):
        return None
    if _blank(columns[-1]).any():  # pandas pads a short row, so count the separators.
        texts = (each.values.tolist() for each in columns if each.is_text and has_quotes)
        quoted = sum("".join(each).count(separator) for each in texts)
        if content.count(separator.encode(), start) != quoted + (width - 1) * len(lines):
            return None
    for j in (j for j, kind in enumerate(kinds) if kind == "integer"):
        values = columns[j].values
        if not are_whole(values) or max(np.fmax.reduce(values), -np.fmin.reduce(values)) >= 1e15:
            return None
        columns[j] = replace(columns[j], given_as="integer")
    return columns


def _sample(content: bytes, start: int, width: int, dialect: dict[str, Any]) -> list[list[str]]:
    """Take the columns of lines from all over the file, since it may be sorted."""
    line_bytes = content.find(b"\n", start) - start + 1
    count = max(_MOST_LABELS, min(_SAMPLED_LINES, _SAMPLED_BYTES // max(1, line_bytes)))
    places = np.linspace(start, len(content) - 1, count).astype(int).tolist()
    starts = sorted({content.rfind(b"\n", 0, place) + 1 for place in places})
    lines = [content[at : content.find(b"\n", at) + 1 or None].decode() for at in starts]
    try:
        rows = [fields for fields in csv.reader(lines, strict=True, **dialect) if fields]
    except csv.Error:
        return []
    is_regular = all(len(fields) == width for fields in rows)
    return [[*map(str.strip, each)] for each in zip(*rows, strict=True)] if is_regular else []


def _kind(texts: list[str], verbatim: bool, has_points: bool) -> str:
    values = {*texts} - BLANKS
    others = [text for text in values if not _INTEGER.fullmatch(text)]
    if not verbatim and values and not others:
        return "integer"
    are_fractions = all(map(_FRACTION.fullmatch, others)) and SHOWS_POINT.search(" ".join(others))
    if has_points and are_fractions and len(values) > _MOST_LABELS:
        return "float"
    if len(values) < len(texts) / 2:
        return "category"
    return "numeral" if are_fractions or not others else "text"


def _parse(
    content: bytes, start: int, kinds: list[str], dialect: dict[str, Any], origin: Origin
) -> list[Cells]:
    """Parse blocks of whole lines on all cores. A cut within a quoted cell raises ValueError."""
    import pandas as pd

    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    options = dialect | ({} if is_exact else {"float_precision": "round_trip"})
    numeric = {j for j, kind in enumerate(kinds) if kind in ("integer", "float")}
    options |= {"keep_default_na": False, "na_values": dict.fromkeys(numeric, BLANKS)}
    # pandas is quickest with text that it finds to be text. Any other is parsed again as such.
    named = {"float": np.float64, "numeral": object}
    types: dict[int, Any] = {j: named[kind] for j, kind in enumerate(kinds) if kind in named}

    def parse(span: tuple[int, int]) -> list[Any]:
        block, asked = io.BytesIO(content[span[0] : span[1]]), dict(types)
        frame = pd.read_csv(block, header=None, dtype=asked, low_memory=False, **options)
        is_text = pd.api.types.is_string_dtype
        if changed := [j for j in {*frame} - numeric - {*asked} if not is_text(frame[j])]:
            types.update(dict.fromkeys(changed, object))
            return parse(span)
        return [_part(cells, kind) for kind, (_, cells) in zip(kinds, frame.items(), strict=True)]

    step = max(_BLOCK_BYTES, 100 * (content.find(b"\n", start) - start))
    cuts = {content.rfind(b"\n", 0, at) + 1 for at in range(start, len(content) - step // 2, step)}
    spans = [*pairwise(sorted({start, *cuts, len(content)}))]
    threads = thread_count(None)
    parts = [*zip(*in_threads(parse, spans, threads, 1), strict=True)]
    return [
        *in_threads(lambda j: _joined(parts[j], kinds[j], origin), range(len(kinds)), threads, 1)
    ]


def _part(cells: Any, kind: str) -> Any:
    if kind == "integer" and not (
        cells.dtype.kind == "i" or (cells.dtype.kind == "f" and cells.hasnans)
    ):
        raise ValueError("a cell such as 1.000 or a word is among the integers")
    if kind in ("integer", "float"):
        return cells.to_numpy(np.float64)
    if kind == "category":
        return cells.factorize()
    return np.array([*map(str.strip, cells.tolist())], object if kind == "text" else StringDType())


def _joined(parts: Sequence[Any], kind: str, origin: Origin) -> Cells:
    if kind != "category":
        return Cells("", np.concatenate(parts), origin)
    merged, texts = factorize(
        np.array([t.strip() for _, some in parts for t in some.tolist()], object)
    )
    numbers = np.split(merged, np.cumsum([len(some) for _, some in parts]))
    positions = np.concatenate(
        [each.take(codes) for each, (codes, _) in zip(numbers, parts, strict=False)]
    )
    return Cells("", positions, origin, levels=texts)


def _has_other_rows(columns: list[Cells], layout: Layout) -> bool:
    """Look for what may be a repeated header, a title or an empty row."""
    first = columns[0]
    if first.is_text:
        texts = first.levels or first.values
        if any(row[0] in texts for row in layout.heading_rows):
            return True
    empty = _blank(columns[-1])
    for cells in columns[1:-1]:
        if not empty.any():
            break
        empty &= _blank(cells)
    return bool(empty.any())


def _blank(cells: Cells) -> Any:
    if cells.levels:
        return (np.array(cells.levels, object) == "")[cells.stored]
    return np.isnan(cells.values) if cells.is_numeric else cells.values == ""
