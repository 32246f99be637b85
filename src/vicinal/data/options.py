"""The options by which a user overrides what is detected about a file and its columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, TypedDict, get_args

from vicinal.base.errors import InputError

DecimalMark = Literal[".", ","]
Kind = Literal["number", "category", "text", "date"]

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class FileOptions(TypedDict, total=False):
    """The keywords that make a `FileFormat`."""

    encoding: str | None
    sheet: str | int | None
    header: bool | None
    separator: str | None
    decimal: DecimalMark | None
    day_first: bool | None
    skip: int | None
    missing: Any


@dataclass(frozen=True)
class FileFormat:
    """How a file is written. None leaves the answer to the file's content.

    `missing` lists cells that stand for no value. The rest is what a training file showed:
    whether LIBSVM's indices are `zero_based`, and whether its header `has_subheadings`.
    """

    encoding: str | None = None
    sheet: str | int | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    skip: int | None = None
    missing: tuple[str, ...] | None = None
    zero_based: bool | None = None
    has_subheadings: bool = False

    def __post_init__(self) -> None:
        if self.separator is not None:
            mark = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if not isinstance(mark, str) or len(mark) != 1 or mark in '"\r\n':
                raise InputError(
                    f"The separator must be one character, or tab or space, not {mark!r}."
                )
            object.__setattr__(self, "separator", mark)
        if self.decimal not in (None, *get_args(DecimalMark)):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        for name in ("header", "day_first"):
            # pandas' header=0 means the opposite of False.
            if not isinstance(value := getattr(self, name), bool | None):
                raise InputError(f"{name} must be True or False, not {value!r}.")
        if self.skip is not None:
            if not isinstance(self.skip, Integral) or self.skip < 0:
                raise InputError(f"skip must be a number of lines, 0 or more, not {self.skip!r}.")
            object.__setattr__(self, "skip", int(self.skip))
        if self.sheet is not None:
            object.__setattr__(self, "sheet", str(self.sheet))
        if self.missing is not None:
            codes = [self.missing] if isinstance(self.missing, str | Real) else self.missing
            if isinstance(codes, Mapping) or not isinstance(codes, Iterable):
                raise InputError(f"The missing codes are a list, as in [-9999], not {codes!r}.")
            texts = (str(code).strip() for code in codes)
            object.__setattr__(self, "missing", tuple(filter(None, texts)))


GUESSED = FileFormat()


class Expected(NamedTuple):
    """What a reader knows beforehand, mostly from the training data.

    `width` is that of an array or of a table with no header, and `headings` are names that a
    header must contain. `one_text` means that a single column of free text is enough. `verbatim`
    keeps numbers as they were written, and `sparse` keeps a sparse matrix sparse.
    """

    header: bool | None = None
    width: int = 0
    headings: tuple[str, ...] = ()
    file_format: FileFormat = GUESSED
    one_text: bool = False
    verbatim: bool = False
    sparse: bool = False


def checked_format(keywords: FileOptions, others: Iterable[str] = ()) -> FileFormat:
    """Check a function's `**file_options`, which also catch misspellings of its `others`."""
    for name in keywords:
        if name not in FileOptions.__annotations__:
            known = [*others, *FileOptions.__annotations__]
            hint = "".join(f"Did you mean {each!r}? " for each in get_close_matches(name, known, 1))
            raise TypeError(
                f"Unexpected keyword argument {name!r}. {hint}help() lists the options."
            )
    return FileFormat(**keywords)


def checked_kinds(kinds: Mapping[Any, Any] | None) -> dict[str, Kind]:
    if not isinstance(kinds, Mapping | None):
        raise InputError("The kinds must map columns to kinds, as in {'zip': 'category'}.")
    for name, kind in (kinds or {}).items():
        if kind not in get_args(Kind):
            raise InputError(
                f"Column {name!r} cannot be read as {kind!r}. Use number, category, text or date."
            )
    return {str(name): kind for name, kind in (kinds or {}).items()}
