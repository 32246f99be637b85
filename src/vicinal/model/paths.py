"""File names in place of paths. A model is for sending on, and a folder may name a person."""

import re
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import UNNAMED_DATA, UNNAMED_TEST_DATA, Dataset
from vicinal.data.pictures.folders import readable


def without_folders(data: Dataset) -> Dataset:
    """Shorten the paths in the data's name and notes, and those of files that came as a list."""
    paths, examples = [readable(data.name)], data.examples
    if examples.files is not None and data.name in (UNNAMED_DATA, UNNAMED_TEST_DATA):
        paths, examples = examples.files.tolist(), replace(examples, files=_ends(examples.files))
    folders = {each.removesuffix(PurePath(each).name) for each in map(str, map(PurePath, paths))}
    longest_first = sorted(folders, key=len, reverse=True)
    # A path starts a word, where a cell with a slash in it starts with a quotation mark.
    folder = re.compile(rf"(?<!\S)(?:{'|'.join(map(re.escape, longest_first))})(?=\S)")
    name, *notes = (folder.sub("", readable(text)) for text in (data.name, *data.notes))
    return replace(data, name=name, examples=examples, notes=tuple(notes))


def _ends(files: NDArray[np.object_]) -> NDArray[np.object_]:
    """Keep what the paths do not share, and of an absolute one at most its file's own folder."""
    paths = [PurePosixPath(each).parts for each in files]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda names: len({*names}) == 1, levels)))
    ends = (
        parts[shared:][-2 if PurePath(file).is_absolute() or ".." in parts else 0 :]
        for file, parts in zip(files, paths, strict=True)
    )
    return np.array(["/".join(parts).lstrip("/") for parts in ends], object)
