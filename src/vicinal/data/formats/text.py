"""Bytes to lines of text."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.data import limits

_CHUNK_BYTES = 1 << 18


def as_utf8(
    content: bytes, name: str, said: str | None, known: str | None, notes: list[str]
) -> bytes:
    """Give text in UTF-8, with line feeds. `known` is the training data's encoding."""
    encoding = said or _find_encoding(content, name, known, notes)
    try:
        if encoding != "ascii" or said:
            content = content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}").encode()
    except LookupError:
        raise InputError(
            f"There is no text encoding {encoding!r}. Use a name such as utf-8, cp1251 or gbk."
        ) from None
    except UnicodeError:
        raise InputError(
            f"{name} is not in the encoding {encoding}. Name the right one with --encoding."
        ) from None
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _find_encoding(content: bytes, name: str, known: str | None, notes: list[str]) -> str:
    # The library would say the same, but a hundred times as slowly.
    with suppress(UnicodeError):
        if b"\0" not in content:
            return "ascii" if content.isascii() else content.decode() and "utf_8"
    candidates = ["utf_8", "utf_16", known or "cp1252"]
    # The first that fits, not the library's favorite: it scores prose, not columns of numbers.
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


def count_lines(content: bytes, name: str) -> int:
    """Count the lines up to the last that is not empty, and refuse too many."""
    end = len(content) - (len(tail := content[-1000:]) - len(tail.rstrip(b"\n")))
    parts = np.array_split(np.frombuffer(content, np.uint8, end), 1 + end // _CHUNK_BYTES)
    count = 1 + sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)
    limits.check_count(name, count, limits.MOST_LINES, "lines")
    return count


def read_lines(content: bytes, name: str) -> Iterator[str]:
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="\n")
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
            texts.append(as_utf8(content, str(path), encoding, known, guesses).decode().strip())
            advance(1)
    notes += guesses[:1]
    return np.array(texts, StringDType())
