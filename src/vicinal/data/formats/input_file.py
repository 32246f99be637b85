"""What each format's reader is given: an open file, and its bytes as lines of text."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO

import numpy as np

from vicinal.base.errors import InputError
from vicinal.base.wording import option
from vicinal.data import limits
from vicinal.data.options import Expected, FileFormat
from vicinal.data.table import Origin

_CHUNK_BYTES = 1 << 18
_SNIFFED_BYTES = 100_000


@dataclass
class InputFile:
    """An open file of `size` bytes on disk. Its `stream` undoes any gzip compression.

    `file_format` holds the user's options for it. A reader adds what it assumes to `notes`.
    """

    path: Path
    stream: IO[bytes]
    size: int
    is_gzipped: bool
    file_format: FileFormat
    expected: Expected
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return str(self.path)

    @cached_property
    def start(self) -> bytes:
        """The first bytes, by which a binary format is recognized."""
        start = self.stream.read(16)
        self.stream.seek(0)
        return start

    @property
    def is_zip(self) -> bool:
        return not self.is_gzipped and self.start.startswith((b"PK\x03\x04", b"PK\x05\x06"))

    @cached_property
    def text(self) -> bytes:
        """The whole content in UTF-8, with line feeds."""
        limits.check_count(self.name, self.size, limits.MOST_TEXT_BYTES, "bytes of text")
        self.check_expansion()
        self.check_no_sheet()
        content = self.stream.read(-1 if self.is_gzipped else self.size)
        known = self.expected.file_format.encoding
        return as_utf8(content, self.name, self.file_format.encoding, known, self.notes)

    @property
    def head(self) -> bytes:
        """The start of the `text`, by which a text format is recognized."""
        return self.text[:_SNIFFED_BYTES]

    def origin(self, unit: str) -> Origin:
        """Start the origin of the file's rows. The reader fills in their lines."""
        no_lines = np.empty(0, np.int64)
        return Origin(self.name, no_lines, unit=unit, written=True, file_format=self.file_format)

    def check_expansion(self) -> None:
        """Measure a gzipped file without holding it, so that a bomb costs no memory."""
        if self.is_gzipped:
            most_bytes = limits.most_expanded_bytes(self.size, limits.MOST_TEXT_BYTES)
            for total in accumulate(map(len, iter(lambda: self.stream.read(_CHUNK_BYTES), b""))):
                limits.check_expansion(self.name, total, most_bytes)
            self.stream.seek(0)

    def check_no_sheet(self) -> None:
        if self.file_format.sheet is not None:
            raise InputError(
                f"{self.name} is not an Excel workbook, so it has no sheets. "
                f"Leave out {option('sheet')}."
            )


def as_utf8(
    content: bytes, name: str, encoding: str | None, known: str | None, notes: list[str]
) -> bytes:
    """Give text in UTF-8, with line feeds. `known` is the training data's encoding."""
    has_mark = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if known and b"\0" in content and not has_mark and b"\0" in "a".encode(known):
        encoding = encoding or known  # UTF-16 with no byte order mark would pass for UTF-8
    if encoding:
        try:
            content = content.decode(encoding).encode()
        except LookupError:
            raise InputError(
                f"There is no text encoding {encoding!r}. Use a name such as utf-8, cp1251 or gbk."
            ) from None
        except UnicodeError:
            hint = f"Name the right one with {option('encoding')}."
            raise InputError(f"{name} is not in the encoding {encoding}. {hint}") from None
    elif not content.isascii():
        from charset_normalizer import from_bytes

        # With no sample to score, the library takes UTF-8 wherever that fits. Its scores are made
        # for prose, and would take some tables in UTF-8 for Windows-1252.
        candidates = ["utf_8", "utf_16", known or "cp1252"]
        match = from_bytes(
            content, steps=1, chunk_size=0, cp_isolation=candidates, preemptive_behaviour=False
        ).best()
        if match is None:
            raise not_text(name)
        if match.encoding == "cp1252" and not known:
            notes.append(
                f"{name} is not UTF-8 and was read as Windows-1252. "
                f"If letters look wrong, name its encoding with {option('encoding')}."
            )
        content = content if match.encoding == "utf_8" else str(match).encode()
    content = content.removeprefix(codecs.BOM_UTF8)
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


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
        f"If it is a table, name its encoding with {option('encoding')}."
    )
