"""A model's files from the Hugging Face hub, or from the hub client's cache."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from vicinal.base.errors import InputError
from vicinal.base.figures import printable
from vicinal.base.progress import notice
from vicinal.data.pretrained.cache import Cache
from vicinal.data.pretrained.extra import library
from vicinal.data.pretrained.files import (
    SETTINGS,
    ModelFiles,
    choose_graph,
    graphs_among,
    names_in,
    settings_among,
)

NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
COMMIT = re.compile(r"[0-9a-f]{40}")
MOST_DOWNLOAD_BYTES = 5 * 10**9
_PATIENCE_SECONDS = 30

Sizes = dict[str, int | None]


class _Unreachable(InputError):
    """The hub gave no answer, which says nothing about the model."""


def fetch(name: str, revision: str) -> tuple[ModelFiles, str]:
    """Download what is needed and not yet here. Return the files and their commit."""
    commit, sizes = _contents(name, revision)
    graph = choose_graph(
        list(sizes),
        name,
        f"Download it with `hf download {name} --local-dir FOLDER`, and give the path of one.",
    )
    settings = settings_among(list(sizes), graph)
    needed = [*settings.values(), graph]
    files = ModelFiles(name, _download(name, commit, needed, sizes), graph, settings)
    if files.weights:
        _download(name, commit, [*needed, *files.weights], sizes)
    return files, commit


def cached_folder(name: str, commit: str) -> Path | None:
    """Where the client keeps its files of this commit, if it has any. Uses no network."""
    places = [place + kind for place in ("", "onnx/") for kind in SETTINGS]
    return next(filter(None, (_folder_holding(name, commit, file) for file in places)), None)


def _folder_holding(name: str, commit: str, file: str) -> Path | None:
    path = library("huggingface_hub").try_to_load_from_cache(name, file, revision=commit)
    return Path(path).parents[file.count("/")] if isinstance(path, str) else None


def _latest_download(name: str) -> Path | None:
    """The client's newest copy that has a graph. It may be of any revision, or incomplete."""
    store = Path(library("huggingface_hub.constants").HF_HUB_CACHE)
    copies = store.glob(f"models--{name.replace('/', '--')}/snapshots/*/")
    usable = [folder for folder in copies if graphs_among(names_in(folder))]
    return max(usable, key=lambda folder: folder.stat().st_mtime, default=None)


def _contents(name: str, revision: str) -> tuple[str, Sizes]:
    """The commit and its files. The answer is kept, because the client's cache cannot tell a
    file that the model lacks from one that was never downloaded.
    """
    api, key = library("huggingface_hub").HfApi(), f"{name}@{revision}".encode()
    with Cache("hub") as cache:
        kept = cache.get(key)
        if not (kept and COMMIT.fullmatch(revision)):
            try:
                with _asking(name, revision):
                    answer = api.model_info(
                        name, revision=revision, files_metadata=True, timeout=_PATIENCE_SECONDS
                    )
            except _Unreachable:
                if kept is None and (folder := _latest_download(name)):
                    raise InputError(
                        "The hub cannot be reached, and vicinal's cache has no list of the files "
                        f"of {name}. Check the connection, or give the copy that is already here, "
                        f"if it was downloaded in full: {printable(str(folder))}"
                    ) from None
                if kept is None:
                    raise
                notice(f"The hub cannot be reached, so {name} is used as last downloaded.")
            else:
                listed = {file.rfilename: file.size for file in answer.siblings or ()}
                kept = json.dumps([answer.sha, listed]).encode()
                cache.put({key: kept, f"{name}@{answer.sha}".encode(): kept})
    commit, sizes = json.loads(kept)
    return commit, sizes


def _download(name: str, commit: str, needed: Sequence[str], sizes: Sizes) -> Path:
    """Make sure of the needed files, and return the folder that holds them."""
    if absent := [file for file in needed if file not in sizes]:
        raise InputError(f"{name} lacks its file {absent[0]!r}. Choose another model.")
    total = sum(sizes[file] or 0 for file in needed)
    missing = [file for file in needed if not _folder_holding(name, commit, file)]
    if missing and total > MOST_DOWNLOAD_BYTES:
        raise InputError(
            f"{name} takes {total / 1e9:,.1f} GB, and vicinal downloads at most "
            f"{MOST_DOWNLOAD_BYTES / 1e9:g} GB. If you want it, run `hf download {name} "
            f"--revision {commit} --local-dir FOLDER`, and give that folder."
        )
    if missing:
        megabytes = round(sum(sizes[file] or 0 for file in missing) / 1e6)
        size = f" ({megabytes:,} MB)" if megabytes else ""
        notice(f"Downloading {name}{size} from the Hugging Face hub.")
    download = library("huggingface_hub").hf_hub_download
    with _asking(name, commit):
        paths = [download(name, file, revision=commit) for file in needed]
    return Path(paths[0]).parents[needed[0].count("/")]


@contextmanager
def _asking(name: str, revision: str) -> Iterator[None]:
    """Turn the client's failures into their cures."""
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
        raise _Unreachable(
            f"Cannot get {name} from the hub ({cause}). Check the connection, or download it "
            f"elsewhere with `hf download {name} --revision {revision} --local-dir FOLDER` and "
            "give that folder."
        ) from None
