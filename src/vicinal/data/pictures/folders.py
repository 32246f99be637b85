"""Which files in a folder are data, and which class each belongs to."""

import os
import re
import unicodedata
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from vicinal.base import progress
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, listing, option
from vicinal.data import limits
from vicinal.data.pictures.files import FOREIGN_SUFFIXES, SUFFIXES, is_picture
from vicinal.data.spelling import natural_key, value_key

FileKind = Literal["picture", "text"]
Parts = tuple[str, ...]
"""A path within the folder."""

_LITTER = re.compile(
    r"\..*|__macosx|__pycache__|@eadir|\$recycle\.bin|thumbs\.db|desktop\.ini|icon\r|.*\.vicinal",
    re.IGNORECASE,
)
_ABOUT_THE_DATA = re.compile(r"(readme|licen[cs]e)\.txt", re.IGNORECASE)
_TRAINING = re.compile(r"(?<![a-z])train(ing)?(set|data)?(?![a-z])", re.IGNORECASE)
_TESTING = re.compile(
    r"(?<![a-z])(test(ing)?|val(id(ation)?)?|dev|eval|holdout)(set|data)?(?![a-z])", re.IGNORECASE
)


@dataclass(frozen=True)
class Listing:
    """A folder's data files, in natural order. Its class folders are `depth` folders down.

    `sides` names the folders, such as train and test, that split the data above its classes.
    `notes` says what was passed over.
    """

    root: Path
    content: FileKind
    entries: list[Parts]
    depth: int
    sides: list[Parts]
    notes: list[str]

    @property
    def paths(self) -> list[Path]:
        return [self.root.joinpath(*parts) for parts in self.entries]

    @property
    def files(self) -> list[str]:
        return [_shown(parts) for parts in self.entries]

    @property
    def labels(self) -> list[str]:
        """Each file's class folder, or "" for a file that is in none."""
        names = (parts[self.depth] if parts[self.depth + 1 :] else "" for parts in self.entries)
        # macOS spells an accent apart from its letter, and other systems as one with it.
        return [unicodedata.normalize("NFC", readable(name)) for name in names]


def list_folder(
    root: Path, content: FileKind | None = None, classes: Collection[object] = ()
) -> Listing:
    """Find the pictures or texts at any depth. `classes` are the labels known so far."""
    if content and not root.is_dir():  # a lone file
        return Listing(root.parent, content, [(root.name,)], 0, [], [])
    with progress.task("Listing the files"):
        files, folders = _walk(root)
        texts = [parts for parts in files if _is_text(parts[-1])]
        pictures = [] if content == "text" else list(_pictures(root, files))
    # Pictures often come with a caption each, and texts with a logo.
    content = content or ("picture" if 2 * len(pictures) >= len(texts) else "text")
    entries = pictures if content == "picture" else texts
    if not entries:
        wanted = "pictures or .txt files" if not (pictures or texts) else f"{content}s"
        raise InputError(
            f"{root} is a folder with no {wanted}. Give a folder that has some, or a file."
        )
    strays = sorted({*files} - {*entries}, key=_order)
    passed = f"Passed over {counted(len(strays), 'file')} beside the {content}s in {root}"
    notes = _note(passed, strays)
    depth = _wrappers(entries, {value_key(str(label)) for label in classes})
    tops = dict.fromkeys(parts[: depth + 1] for parts in entries if parts[depth + 1 :])
    unused = [parts for parts in folders if len(parts) == depth + 1 and parts not in tops]
    notes += _note(f"Passed over {counted(len(unused), 'folder')} with no {content}s", unused)
    sides = _sides(list(tops))
    return Listing(root, content, entries, depth + bool(sides), sides, notes)


def in_classes(found: Listing) -> Listing:
    """Keep the files that are in class folders, and refuse a layout that gives no classes."""
    root, noun = found.root, found.content
    if found.sides:
        training, test = (root.joinpath(*parts) for parts in found.sides)
        raise InputError(
            f"{root} is already split, into {found.sides[0][-1]!r} and {found.sides[1][-1]!r}, "
            f"which are not classes. Fit on {training}, and give {test} to "
            f"{option('test')} or evaluate."
        )
    pairs = list(zip(found.entries, found.labels, strict=True))
    entries = [parts for parts, label in pairs if label]
    if not entries:
        raise InputError(
            f"The {noun}s in {root} have no labels. Put them in one folder for each class, and "
            "give the folder that holds those."
        )
    loose = [parts for parts, label in pairs if not label]
    notes = found.notes + _note(f"Left out {counted(len(loose), noun)} in no class folder", loose)
    if nested := next((parts for parts in entries if parts[found.depth + 2 :]), None):
        notes.append(
            f"Folders within a class folder belong to that class, so {_shown(nested)!r} is "
            f"labeled {readable(nested[found.depth])!r}."
        )
    return replace(found, entries=entries, notes=notes)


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
        if len(files) + len(folders) > limits.MOST_FILES:
            raise InputError(
                f"{root} holds over {limits.MOST_FILES:,} files, which is the limit. "
                "Give a smaller part of it."
            )
    return sorted(files, key=_order), sorted(folders, key=_order)


def _is_above(real: Path, *folders: Path) -> bool:
    return any(folder.resolve().is_relative_to(real) for folder in folders)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            wanted = [entry for entry in entries if not _LITTER.fullmatch(entry.name)]
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}. Check the path.") from None
    return sorted(wanted, key=lambda entry: entry.name)


def _pictures(root: Path, files: list[Parts]) -> Iterator[Parts]:
    """Find the pictures. One that cannot be read counts too, unless a readable namesake has it."""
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


def _wrappers(entries: list[Parts], classes: set[str]) -> int:
    """Count the lone folders above the class folders, such as an unpacked archive leaves."""
    depth = 0
    while True:
        inside = [parts for parts in entries if parts[depth + 1 :]]
        names = {parts[depth] for parts in inside}
        nested = sum(len(parts) > depth + 2 for parts in inside)
        if len(names) != 1 or 2 * nested < len(inside) or value_key(names.pop()) in classes:
            return depth
        depth += 1


def _sides(tops: list[Parts]) -> list[Parts]:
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
