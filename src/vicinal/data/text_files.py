"""Text files that are each one row, such as reviews or messages."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.data import limits
from vicinal.data.decoding import find_encoding, open_text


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
