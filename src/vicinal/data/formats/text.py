"""Bytes to lines of text."""

import codecs
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, TextIO

import charset_normalizer
import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.data import limits

_CHUNK = 1 << 22


def find_encoding(content: bytes, name: str, known: str | None, notes: list[str]) -> str:
    """Choose among UTF-8, UTF-16 and the encoding `known` from the training data."""
    candidates = ["utf_8", "utf_16", known or "cp1252"]
    # The first that fits, not the library's favorite: it scores prose, and so takes a
    # column of UTF-8 minus signs for Windows-1252.
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
    )
    if not matches:
        raise not_text(name)
    fitting = {match.encoding for match in matches}
    encoding = next((each for each in candidates if each in fitting), candidates[-1])
    if encoding == "cp1252" and not known:
        notes.append(
            f"{name} is not UTF-8 and was read as Windows-1252. "
            "If letters look wrong, name its encoding with --encoding."
        )
    return encoding


def open_text(stream: IO[bytes], encoding: str) -> TextIO:
    """Read a stream as text in which every line ends with a line feed."""
    try:
        if codecs.lookup(encoding).name == "utf-8":
            encoding = "utf-8-sig"
        return io.TextIOWrapper(stream, encoding)
    except LookupError:
        raise InputError(
            f"There is no text encoding {encoding!r}. Use a name such as utf-8, cp1251 or gbk."
        ) from None


def count_lines(text: TextIO, name: str) -> int:
    """Count the lines, refuse too many, and go back to the start."""
    count = 1 + sum(chunk.count("\n") for chunk in iter(lambda: text.read(_CHUNK), ""))
    limits.check_count(name, count - 1, limits.MOST_LINES, "lines")
    text.seek(0)
    return count


def read_lines(text: TextIO, name: str) -> Iterator[str]:
    while line := text.readline(limits.LONGEST_LINE + 1):
        if len(line) > limits.LONGEST_LINE:
            raise InputError(
                f"{name} has a line of over {limits.LONGEST_LINE:,} characters, which is the "
                "limit. Give a table with one row on each line."
            )
        yield line


def not_text(name: str) -> InputError:
    return InputError(
        f"{name} is neither an array nor text in UTF-8, UTF-16 or Windows-1252. "
        "If it is a table, name its encoding with --encoding."
    )


def read_texts(
    paths: Sequence[Path], name: str, encoding: str | None, known: str | None, notes: list[str]
) -> NDArray[Any]:
    """Read each file whole. `known` is the encoding that was named for the training data."""
    texts, total = [], 0
    guesses: list[str] = []
    with progress.task("Reading the texts", len(paths)) as advance:
        for path in paths:
            with open_input(path) as stream:
                size = path.stat().st_size
                total += size
                limits.check_count(str(path), size, limits.LONGEST_LINE, "bytes")
                limits.check_count(name, total, limits.MOST_TEXT_BYTES, "bytes of text or more")
                content = stream.read()
            texts.append(
                _decoded(content, path, encoding or _encoding(content, path, known, guesses))
            )
            advance(1)
    notes += guesses[:1]
    return np.array(texts, StringDType())


def _encoding(content: bytes, path: Path, known: str | None, notes: list[str]) -> str:
    # The library would say the same, but a hundred times as slowly.
    with suppress(UnicodeError):
        if "\0" not in content.decode():
            return "utf-8"
    return find_encoding(content, str(path), known, notes)


def _decoded(content: bytes, path: Path, encoding: str) -> str:
    try:
        return open_text(io.BytesIO(content), encoding).read().strip()
    except UnicodeError:
        raise InputError(
            f"{path} is not in the encoding {encoding}. Name the right one with --encoding."
        ) from None
