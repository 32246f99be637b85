"""From the name that a user gives, or the record in a saved model, to an `Embedder`."""

import difflib
import os
import re
from contextlib import suppress
from pathlib import Path

from vicinal.base.errors import InputError
from vicinal.base.figures import printable
from vicinal.base.files import PathLike
from vicinal.base.progress import notice
from vicinal.data.dataset import EmbedderRecord
from vicinal.data.pretrained import hub
from vicinal.data.pretrained.embedder import Embedder
from vicinal.data.pretrained.extra import library
from vicinal.data.pretrained.files import (
    ModelFiles,
    choose_graph,
    graphs_among,
    names_in,
    settings_among,
)

_REVISION = re.compile(r"\w[\w./-]*", re.ASCII)
_SIGNS_OF_A_MODEL = ("modules.json", "preprocessor_config.json", "tokenizer.json")
_LIKE_A_TYPO = 0.8
_SAY_WHERE = "with --embed FOLDER, or embed=FOLDER in Python"


def open_embedder(name: PathLike) -> Embedder:
    """Open a pretrained model, downloading it if need be.

    Parameters
    ----------
    name : str or path
        A folder, an ONNX file in one, or a hub's "owner/model" or "owner/model@revision".
        A `Path` object is never a hub's name.

    Examples
    --------
    >>> embedder = open_embedder("Xenova/all-MiniLM-L6-v2")  # doctest: +SKIP
    >>> embedder.texts(["a cat", "a kitten"]).shape  # doctest: +SKIP
    (2, 384)
    """
    library("onnxruntime")  # before any download
    path = _path(name)
    if os.fspath(name) and os.path.exists(path):  # noqa: PTH110 (Path.exists can raise)
        label = printable(os.fspath(name))
        folder, graph = _folder_and_graph(path)
        names = names_in(folder)
        graph = graph or choose_graph(names, label, "Give the path of one.")
        return Embedder(_files(label, folder, graph, names), str(folder), "")
    repository, revision = _hub_name(name)
    files, commit = hub.fetch(repository, revision)
    return Embedder(files, repository, commit)


def reopen_embedder(record: EmbedderRecord, where: PathLike | None = None) -> Embedder:
    """Open the very files that a saved model was tested with.

    The record may come from a stranger. It can cause one announced download from the hub, and
    nothing is run until its digest matches.

    Parameters
    ----------
    record : EmbedderRecord
    where : str or path, optional
        The folder or ONNX file, if it has moved or cannot be downloaded.
    """
    library("onnxruntime")
    if where is not None:
        same_name = record.revision and os.fspath(where) == record.name
        moved = not same_name or os.path.exists(where)  # noqa: PTH110
        files = _find_in(_path(where), record) if moved else _find_at_hub(record)
    elif record.revision:
        files = _find_at_hub(record)
    elif re.match(r"[\\/]([\\/]|\?\?)", record.name):
        # Merely looking at a network share sends it the user's Windows credentials.
        raise InputError(
            f"The model's embedder is on the network share {printable(record.name)}. "
            f"If you trust it, name it {_SAY_WHERE}."
        )
    else:
        files = _find_in(Path(record.name), record)
    embedder = Embedder(files, record.name, record.revision)
    if embedder.record != record:
        raise InputError("The model's record of its embedder is damaged. Fit the model again.")
    return embedder


def _path(name: PathLike) -> Path:
    """An absolute path whose links stay, since a hub's cache links files out of their folder."""
    return Path(os.path.abspath(os.path.expanduser(name)))  # noqa: PTH100, PTH111


def _folder_and_graph(path: Path) -> tuple[Path, str | None]:
    """The model's top folder, and the graph within it if the path names one."""
    is_graph = not path.is_dir()
    if is_graph and not (path.is_file() and path.suffix.lower() == ".onnx"):
        raise InputError(
            f"{printable(str(path))} is not an ONNX file. Give the model's folder or .onnx file."
        )
    folder = path.parent if is_graph else path
    if not os.access(folder, os.R_OK | os.X_OK):
        raise InputError(f"Cannot read {printable(str(folder))}. Check its permissions.")
    if folder.name == "onnx":
        above = any((folder.parent / sign).is_file() for sign in _SIGNS_OF_A_MODEL)
        if above or not any(folder.glob("*.json")):
            folder = folder.parent
    return folder, path.relative_to(folder).as_posix() if is_graph else None


def _files(label: str, folder: Path, graph: str, names: list[str]) -> ModelFiles:
    return ModelFiles(label, folder, graph, settings_among(names, graph))


def _hub_name(name: PathLike) -> tuple[str, str]:
    """Split a hub's name from its revision. Refuse what looks like a path, unasked of the hub."""
    text = os.fspath(name)
    repository, at, revision = text.partition("@")
    if (
        not isinstance(name, str)
        or not hub.NAME.fullmatch(repository)
        or repository.lower().endswith(".onnx")
        or (at and not _REVISION.fullmatch(revision))
    ):
        raise InputError(
            f"The embedder {text!r} does not exist. Give a folder, an .onnx file, or a hub's "
            "name with its owner, such as Xenova/all-MiniLM-L6-v2."
        )
    here = [path.name for path in Path().glob("*/")]
    near = difflib.get_close_matches(repository.partition("/")[0], here, 1, _LIKE_A_TYPO)
    if near and not at:
        raise InputError(
            f"The embedder {text!r} does not exist, though the folder {near[0]!r} does. Check "
            f"the path, or write {text}@main for the hub's model."
        )
    return repository, revision or "main"


def _find_in(path: Path, record: EmbedderRecord) -> ModelFiles:
    label = printable(str(path))
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(
            f"The model needs its embedder, and {label} does not exist. "
            f"Say where it is now {_SAY_WHERE}."
        )
    files = _matching(label, *_folder_and_graph(path), record)
    if files is None:
        raise InputError(
            f"{label} does not hold the embedder that the model was tested with: the files "
            f"differ, so its guarantee would not hold. Give an unchanged copy of "
            f"{printable(record.name)} {_SAY_WHERE}, or fit again."
        )
    return files


def _find_at_hub(record: EmbedderRecord) -> ModelFiles:
    name, commit = record.name, record.revision
    if not (hub.NAME.fullmatch(name) and hub.COMMIT.fullmatch(commit)):
        raise InputError(
            f"The model names its embedder {f'{name}@{commit}'[:200]!r}, which is no commit at "
            f"a hub. Say where it is {_SAY_WHERE}."
        )
    folder = hub.cached_folder(name, commit)
    if folder and (cached := _matching(name, folder, None, record)):
        return cached
    notice(f"The model needs the embedder {name}. Asking the Hugging Face hub for it.")
    files, _ = hub.fetch(name, commit)
    if files.digest != record.digest:
        raise InputError(
            f"The files of {name} differ from those that the model was tested with, so its "
            f"guarantee would not hold. Delete {files.folder.parents[1]} to download them anew, "
            "or fit again."
        )
    return files


def _matching(
    label: str, folder: Path, graph: str | None, record: EmbedderRecord
) -> ModelFiles | None:
    """The graph in the folder that has the recorded digest, whatever its name is now."""
    names = names_in(folder)
    for candidate in [graph] if graph else graphs_among(names):
        files = _files(label, folder, candidate, names)
        with suppress(InputError):  # a damaged or incomplete candidate is not the one
            if files.digest == record.digest:
                return files
    return None
