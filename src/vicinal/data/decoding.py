"""Bytes to lines of text."""

import codecs
import io
import math
from collections.abc import Iterator
from typing import IO, TextIO

import charset_normalizer

from vicinal.base.errors import InputError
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
