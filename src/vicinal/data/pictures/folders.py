"""Which files in a folder are data, and which class each belongs to."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, option
from vicinal.data import limits
from vicinal.data.pictures.files import FOREIGN_SUFFIXES, SUFFIXES, is_picture
from vicinal.data.spelling import natural_key, value_key
from vicinal.data.table import Cells, Origin

FileKind = Literal["picture", "text"]
Parts = tuple[str, ...]
"""A path within the folder."""

_IGNORED = re.compile(
    r"\..*|__macosx|__pycache__|@eadir|\$recycle\.bin|thumbs\.db|desktop\.ini|icon\r|.*\.vicinal",
    re.IGNORECASE,
)
_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e)\.txt", re.IGNORECASE)
_TRAINING = re.compile(r"(?<![a-z])train(ing)?(set|data)?(?![a-z])", re.IGNORECASE)
_TESTING = re.compile(
    r"(?<![a-z])(test(ing)?|val(id(ation)?)?|dev|eval|holdout)(set|data)?(?![a-z])", re.IGNORECASE
)


class Listing(NamedTuple):
    """Pictures or text files that are found but not yet read, with notes on what was skipped.

    `originals` are paths or Pillow images. `labels` holds each one's class folder, or "" for a
    file that is in none, and is None if there are no class folders.
    """

    content: FileKind
    originals: list[Any]
    origin: Origin
    labels: Array | None = None
    notes: Sequence[str] = ()

    def label_cells(self) -> Cells | None:
        if self.labels is None:
            return None
        names = np.strings.strip(self.labels.astype(np.dtypes.StringDType()))
        return Cells("label", names, self.origin, declared_category=True)


def file_origin(name: str, files: Sequence[str] | Array) -> Origin:
    return replace(Origin.counted(name, len(files)), unit="file", files=np.array(files, object))


def list_folder(
    root: Path,
    content: FileKind | None = None,
    classes: Collection[object] = (),
    labeled: bool = False,
) -> Listing:
    """Find the pictures or texts at any depth, in natural order, or take a lone file.

    `classes` are the labels known so far. If `labeled`, only files in class folders are kept.
    """
    if content and not root.is_dir():
        return Listing(content, [root], file_origin(readable(str(root)), [readable(root.name)]))
    with progress.task("Listing the files"):
        files, folders = _walk(root)
        texts = [parts for parts in files if _is_text(parts[-1])]
        pictures = [] if content == "text" else list(_pictures(root, files))
    # Pictures often come with a caption each, and texts with a logo.
    content = content or ("picture" if 2 * len(pictures) >= len(texts) else "text")
    entries = pictures if content == "picture" else texts
    if not entries:
        wanted = "pictures or .txt files" if not (pictures or texts) else f"{content}s"
        raise InputError(f"{root} is a folder with no {wanted}. Give one with some, or a file.")
    others = sorted({*files} - {*entries}, key=_order)
    notes = _note(f"Skipped {counted(len(others), 'file')} beside the {content}s in {root}", others)
    depth = _outer_folders(entries, {value_key(str(label)) for label in classes})
    tops = dict.fromkeys(parts[: depth + 1] for parts in entries if parts[depth + 1 :])
    unused = [parts for parts in folders if len(parts) == depth + 1 and parts not in tops]
    notes += _note(f"Skipped {counted(len(unused), 'folder')} with no {content}s", unused)
    if (split := _train_and_test(list(tops))) and labeled:
        training, test = (root.joinpath(*parts) for parts in split)
        raise InputError(
            f"{root} is already split, into {training.name!r} and {test.name!r}, which are not "
            f"classes. Fit on {training}, and give {test} to {option('test')} or evaluate."
        )
    depth += bool(split)
    if labeled:
        entries = _in_class_folders(entries, depth, root, content, notes)
    names = (readable(parts[depth]) if parts[depth + 1 :] else "" for parts in entries)
    # macOS stores accents in names decomposed, and other systems store them composed.
    labels = np.array([unicodedata.normalize("NFC", name) for name in names], object)
    paths = [root.joinpath(*parts) for parts in entries]
    origin = file_origin(readable(str(root)), [*map(_shown, entries)])
    return Listing(content, paths, origin, labels if any(labels) else None, notes)


def _in_class_folders(
    entries: list[Parts], depth: int, root: Path, noun: str, notes: list[str]
) -> list[Parts]:
    loose = [parts for parts in entries if not parts[depth + 1 :]]
    if loose == entries:
        raise InputError(
            f"The {noun}s in {root} have no labels. Put them in one folder for each class, and "
            "give the folder that holds those."
        )
    notes += _note(f"Left out {counted(len(loose), noun)} in no class folder", loose)
    if nested := next((parts for parts in entries if parts[depth + 2 :]), None):
        notes.append(
            f"Folders within a class folder belong to that class, so {_shown(nested)!r} is "
            f"labeled {readable(nested[depth])!r}."
        )
    return [parts for parts in entries if parts[depth + 1 :]]


def readable(name: str) -> str:
    """Spell out the bytes of a file's name that are not UTF-8, so that it can be written."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def _walk(root: Path) -> tuple[list[Parts], list[Parts]]:
    """List the files and folders. Links are followed last, and never to a folder seen or above."""
    files: list[Parts] = []
    folders: list[Parts] = []
    seen: set[Path] = set()
    waiting: deque[Parts] = deque([()])
    while waiting:
        parts = waiting.popleft()
        folder = root.joinpath(*parts)
        real = folder.resolve()
        if real in seen or (parts and _is_above(real, root, folder.parent)):
            continue
        seen.add(real)
        folders.append(parts)
        for entry in _entries(folder):
            if not entry.is_symlink() and entry.is_dir():
                waiting.appendleft((*parts, entry.name))
            elif entry.is_symlink() and Path(entry).is_dir():
                waiting.append((*parts, entry.name))
            else:
                files.append((*parts, entry.name))
        count = len(files) + len(folders)
        limits.check_count(str(root), count, limits.MOST_FILES, "files or more")
    return sorted(files, key=_order), sorted(folders, key=_order)


def _is_above(real: Path, *folders: Path) -> bool:
    return any(folder.resolve().is_relative_to(real) for folder in folders)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            wanted = [entry for entry in entries if not _IGNORED.fullmatch(entry.name)]
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check the path.") from None
    return sorted(wanted, key=lambda entry: entry.name)


def _pictures(root: Path, files: list[Parts]) -> Iterator[Parts]:
    """Find the pictures. An unsupported one counts too, unless a supported one has its name."""
    names = [Path(parts[-1]) for parts in files]
    keys = [(parts[:-1], name.stem) for parts, name in zip(files, names, strict=True)]
    suffixes = [name.suffix.lower() for name in names]
    usual = {key for key, suffix in zip(keys, suffixes, strict=True) if suffix in SUFFIXES}
    for parts, key, suffix in zip(files, keys, suffixes, strict=True):
        if suffix == ".txt" or (suffix in FOREIGN_SUFFIXES and key in usual):
            continue
        if suffix in SUFFIXES or is_picture(root.joinpath(*parts)):
            yield parts


def _is_text(name: str) -> bool:
    return name.lower().endswith(".txt") and not _ABOUT_THE_DATA.fullmatch(name)


def _outer_folders(entries: list[Parts], classes: set[str]) -> int:
    """Count the lone folders above the class folders, such as an unpacked archive leaves."""
    depth = 0
    while True:
        inside = [parts for parts in entries if parts[depth + 1 :]]
        names = {parts[depth] for parts in inside}
        nested = sum(len(parts) > depth + 2 for parts in inside)
        if len(names) != 1 or 2 * nested < len(inside) or value_key(names.pop()) in classes:
            return depth
        depth += 1


def _train_and_test(tops: list[Parts]) -> list[Parts]:
    """Find a training and a test folder. Among many others, a train is just a vehicle."""
    training = [parts for parts in tops if _TRAINING.search(parts[-1])]
    tests = [parts for parts in tops if _TESTING.search(parts[-1]) and parts not in training]
    if not (training and tests) or 2 * len(training + tests) < len(tops):
        return []
    return [training[0], min(tests, key=lambda parts: "test" not in parts[-1].lower())]


def _note(start: str, entries: list[Parts]) -> list[str]:
    return [f"{start}: {listing([_shown(parts) for parts in entries], 3)}."] if entries else []


def _order(parts: Parts) -> list[tuple[list[str | int], str]]:
    return [natural_key(name) for name in parts]


def _shown(parts: Parts) -> str:
    return readable("/".join(parts))
