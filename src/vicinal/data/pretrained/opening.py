"""From the name that a user gives, or the record in a saved model, to an `Embedder`.

A name is a path, or else a model at the Hugging Face hub, whose client keeps the downloads.
"""

import difflib
import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from vicinal.base.errors import InputError
from vicinal.base.files import PathLike, user_path
from vicinal.base.progress import notice
from vicinal.base.wording import option, printable
from vicinal.data.dataset import EmbedderRecord
from vicinal.data.pretrained.embedder import Embedder
from vicinal.data.pretrained.model import SETTINGS, ModelFiles, choose_model, library, models_in

_MOST_DOWNLOAD_BYTES = 5 * 10**9
_TIMEOUT_SECONDS = 30
_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}")
_REVISION = re.compile(r"\w[\w./-]*", re.ASCII)
_SIGNS_OF_A_MODEL = ("modules.json", "preprocessor_config.json", "tokenizer.json")
_LIKE_A_TYPO = 0.8


def open_embedder(name: PathLike, prompt: str = "") -> Embedder:
    """Open a folder, an ONNX file in one, or a hub's "owner/model" or "owner/model@revision".

    A `Path` object is never a hub's name. The `prompt` replaces the model's default prompt.
    """
    _check_extra()
    path = _path(name)
    if os.fspath(name) and os.path.exists(path):  # noqa: PTH110 (Path.exists can raise)
        label = printable(os.fspath(name))
        files = choose_model(_models_at(label, path), label, "Give the path of one.")
        return Embedder(files, _relative(files.folder), "", prompt)
    files = _fetch(*_hub_name(name))
    return Embedder(files, files.label, files.folder.name, prompt)


def reopen_embedder(record: EmbedderRecord, where: PathLike | None = None) -> Embedder:
    """Open the same files that a saved model was tested with.

    `where` is the folder or ONNX file, if it has moved or cannot be downloaded. The record may come
    from a stranger. It can cause one announced download, and nothing runs until its digest matches.
    """
    _check_extra()
    if where is not None and (os.fspath(where) != record.name or os.path.exists(where)):  # noqa: PTH110
        files = _find_in(_path(where), record)
    elif record.revision:
        files = _find_at_hub(record)
    elif re.match(r"[\\/]([\\/]|\?\?)", record.name):
        # Merely looking at a network share sends it the user's Windows credentials.
        raise InputError(
            f"The model's embedder is on the network share {printable(record.name)}. "
            f"If you trust it, name it with {option('embed', 'FOLDER')}."
        )
    else:
        files = _find_in(_path(record.name), record)
    embedder = Embedder(files, record.name, record.revision, record.prompt)
    if embedder.record != record:
        raise InputError("The model's record of its embedder is damaged. Fit the model again.")
    return embedder


def _check_extra() -> None:
    """Name a missing library before any download, so that no file is reported as damaged for it."""
    library("onnxruntime")
    library("onnx")


def _relative(folder: Path) -> str:
    """The shorter way to a folder, from here or from home. A full path may name its owner."""
    ways = []
    for start, prefix in ((os.curdir, ""), (os.path.expanduser("~"), "~")):  # noqa: PTH111
        with suppress(ValueError):  # it is on another drive
            ways.append(Path(prefix, os.path.relpath(folder, start)).as_posix())
    return min(ways, key=lambda way: (way.startswith("~/.."), len(way)), default=folder.name)


def _path(name: PathLike) -> Path:
    """An absolute path whose links stay, since a hub's cache links files out of their folder."""
    return Path(os.path.abspath(user_path(name)))  # noqa: PTH100


def _models_at(label: str, path: Path) -> list[ModelFiles]:
    """The models in a folder, or the one whose graph the path names."""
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
    models = models_in(label, folder)
    return [m for m in models if path.samefile(folder / m.graph)][:1] if is_graph else models


def _hub_name(name: PathLike) -> tuple[str, str]:
    """Split a hub's name from its revision. What looks like a path is never sent to the hub."""
    text = os.fspath(name)
    repository, at, revision = text.partition("@")
    if (
        not isinstance(name, str)
        or not _NAME.fullmatch(repository)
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
            f"Say where it is now with {option('embed', 'FOLDER')}."
        )
    files = _matching(_models_at(label, path), record)
    if files is None:
        raise InputError(
            f"{label} does not hold the embedder that the model was tested with: the files "
            f"differ, so its guarantee would not hold. Give an unchanged copy of "
            f"{printable(record.name)} with {option('embed', 'FOLDER')}, or fit again."
        )
    return files


def _find_at_hub(record: EmbedderRecord) -> ModelFiles:
    name, commit = record.name, record.revision
    if not (_NAME.fullmatch(name) and _COMMIT.fullmatch(commit)):
        raise InputError(
            f"The model names its embedder {f'{name}@{commit}'[:200]!r}, which is no commit at "
            f"a hub. Say where it is with {option('embed', 'FOLDER')}."
        )
    folder = _cached_folder(name, commit)
    if folder and (cached := _matching(models_in(name, folder), record)):
        return cached
    notice(f"The model needs the embedder {name}. Asking the Hugging Face hub for it.")
    files = _download(name, commit)
    if files.digest != record.digest:
        raise InputError(
            f"The files of {name} differ from those that the model was tested with, so its "
            f"guarantee would not hold. Delete {files.folder.parents[1]} to download them anew, "
            "or fit again."
        )
    return files


def _matching(models: list[ModelFiles], record: EmbedderRecord) -> ModelFiles | None:
    """The model that has the recorded digest, whatever its graph's name is now."""
    for files in models:
        with suppress(InputError):  # a damaged or incomplete candidate is not the one
            if files.digest == record.digest:
                return files
    return None


def _fetch(name: str, revision: str) -> ModelFiles:
    """Take the revision's latest files, or the copy that is here if the hub gives none."""
    copy = None
    if folder := _cached_folder(name, revision, [*SETTINGS, "?_Pooling/config.json"]):
        with suppress(InputError):  # it is incomplete
            files = choose_model(models_in(name, folder), name, "")
            copy = files if files.digest else None
    if copy and _COMMIT.fullmatch(revision):
        return copy
    try:
        return _download(name, revision)
    except InputError:
        if copy is None:
            raise
    notice(f"The hub did not give the latest {name}, so it is used as last downloaded.")
    return copy


def _cached_folder(name: str, revision: str, needed: Sequence[str] = ()) -> Path | None:
    """The client's copy, unless it knows that some `needed` files are not in it. No network."""
    snapshot = library("huggingface_hub").snapshot_download
    with suppress(OSError, ValueError):
        return Path(snapshot(name, revision=revision, allow_patterns=needed, local_files_only=True))
    return None


def _download(name: str, revision: str) -> ModelFiles:
    """Download the files that are needed and not yet here. Their folder is named by the commit."""
    hub = library("huggingface_hub")
    with _hub_errors(name, revision):
        info = hub.HfApi().model_info(
            name, revision=revision, files_metadata=True, timeout=_TIMEOUT_SECONDS
        )
    sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    hint = f"Download it with `hf download {name} --local-dir FOLDER`, and give the path of one."
    files = choose_model(models_in(name, Path(), list(sizes)), name, hint)
    needed = [*files.settings.values(), files.graph]
    files = replace(files, folder=_download_missing(name, info.sha, needed, sizes))
    _download_missing(name, info.sha, [*needed, *files.weights], sizes)
    if _cached_folder(name, revision) != files.folder:
        with suppress(Exception):  # This only tells the client which commit to use offline.
            hub.hf_hub_download(name, files.graph, revision=revision)
    return files


def _download_missing(name: str, commit: str, needed: Sequence[str], sizes: dict[str, int]) -> Path:
    """Make sure of the needed files, and return the folder that holds them."""
    if absent := [file for file in needed if file not in sizes]:
        raise InputError(f"{name} lacks its file {absent[0]!r}. Choose another model.")
    folder = _cached_folder(name, commit)
    missing = [file for file in needed if not (folder and (folder / file).is_file())]
    if folder and not missing:
        return folder
    if (total := sum(sizes[file] for file in needed)) > _MOST_DOWNLOAD_BYTES:
        raise InputError(
            f"{name} takes {total / 1e9:,.1f} GB, and vicinal downloads at most "
            f"{_MOST_DOWNLOAD_BYTES / 1e9:g} GB. If you want it, run `hf download {name} "
            f"--revision {commit} --local-dir FOLDER`, and give that folder."
        )
    megabytes = round(sum(sizes[file] for file in missing) / 1e6)
    size = f" ({megabytes:,} MB)" if megabytes else ""
    notice(f"Downloading {name}{size} from the Hugging Face hub.")
    snapshot, patterns = library("huggingface_hub").snapshot_download, map(glob.escape, missing)
    with _hub_errors(name, commit):
        return Path(snapshot(name, revision=commit, allow_patterns=list(patterns)))


@contextmanager
def _hub_errors(name: str, revision: str) -> Iterator[None]:
    """Turn the hub client's failures into messages that say what to do."""
    errors = library("huggingface_hub.errors")
    try:
        yield
    except errors.GatedRepoError:
        raise InputError(
            f"{name} is open only to those who accept its terms. Accept them on its page at the "
            "hub, and run `hf auth login`."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(
            f"{name} has no revision {revision!r}. Check it, or give a folder with the model."
        ) from None
    except Exception as error:  # the client's releases differ in their HTTP library
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise InputError(
                f"There is no folder {name}, and the hub offers no model of that name. Check the "
                "spelling, or run `hf auth login` if the model is private."
            ) from None
        if isinstance(error, OSError) and error.filename:
            raise InputError(
                f"Cannot store {name} in {error.filename}: {error.strerror}. Free some space, "
                "or set HF_HOME to another folder."
            ) from None
        cause = printable(" ".join(str(error).split())[:200])
        raise InputError(
            f"Cannot get {name} from the hub ({cause}). Check the connection, or download "
            f"it elsewhere with `hf download {name} --revision {revision} --local-dir FOLDER` and "
            "give that folder."
        ) from None
