"""Which files make up a pretrained model, and their digest."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import Any, cast

from vicinal.base.errors import InputError
from vicinal.base.figures import printable
from vicinal.base.files import open_input
from vicinal.base.wording import listing
from vicinal.data.pretrained.weights import side_files

POOLING = "pooling"
# Saved models hold a digest of these, so the list is part of their file format.
SETTINGS = (
    "config.json",
    "config_sentence_transformers.json",
    "modules.json",
    "preprocessor_config.json",
    "sentence_bert_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
_USUAL_GRAPHS = ("onnx/model.onnx", "model.onnx")
_GRAPH = re.compile(r"(onnx/)?[^./\\][^/\\]*\.onnx", re.IGNORECASE)
_POOLING_FILE = re.compile(r"\d+_Pooling/config\.json")
_PLAIN_PART = re.compile(r"[^\\:\x00-\x1f]*[^\\:\x00-\x20.]")


def names_in(folder: Path) -> list[str]:
    """The files that could belong to a model, named as a hub lists them."""
    places = ("*", "onnx/*", "*_Pooling/config.json")
    paths = (path for place in places for path in folder.glob(place) if path.is_file())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def graphs_among(names: Sequence[str]) -> list[str]:
    """The ONNX files, with the usual names first."""
    usual = [name for name in _USUAL_GRAPHS if name in names]
    return usual + [name for name in names if _GRAPH.fullmatch(name) and name not in usual]


def choose_graph(names: Sequence[str], label: str, how_to_choose: str) -> str:
    graphs = graphs_among(names)
    if not graphs:
        raise InputError(
            f"{label} has no ONNX file. Choose a model that has one, such as "
            "Xenova/all-MiniLM-L6-v2, or export this one as docs/embeddings.md shows."
        )
    if len(graphs) > 1 and graphs[0] not in _USUAL_GRAPHS:
        raise InputError(f"{label} has several ONNX files: {listing(graphs)}. {how_to_choose}")
    return graphs[0]


def settings_among(names: Sequence[str], graph: str) -> dict[str, str]:
    """Say which file holds each kind of settings: the one at the top, or else beside the graph."""
    pooling = min(filter(_POOLING_FILE.fullmatch, names), default=None)
    found = {POOLING: pooling} if pooling else {}
    for place in (PurePosixPath(graph).parent, PurePosixPath()):
        found |= {kind: str(place / kind) for kind in SETTINGS if str(place / kind) in names}
    return found


@dataclass(frozen=True)
class ModelFiles:
    """A `graph` and its `settings`, by their paths within `folder`. Messages say `label`."""

    label: str
    folder: Path
    graph: str
    settings: dict[str, str]

    @cached_property
    def weights(self) -> dict[str, str]:
        """The graph's side files: their paths within the folder, and as the graph writes them."""
        with self.reading(self.graph):
            written = side_files(self.folder / self.graph)
        for path in map(PurePosixPath, written):
            if path.is_absolute() or not all(map(_PLAIN_PART.fullmatch, path.parts or [""])):
                raise self._escape(str(path))
        return {str(PurePosixPath(self.graph).parent / path): path for path in written}

    @cached_property
    def digest(self) -> str:
        """A hash of all that shapes the vectors, wherever it lies and whatever the graph's name."""
        top = self.folder.resolve()
        homes = [top]
        if top.parent.name == "snapshots":  # a hub's cache links its files into these stores
            homes += [above / "blobs" for above in top.parents[1:3]]
        for name in self.weights:
            if not any(map((self.folder / name).resolve().is_relative_to, homes)):
                raise self._escape(name)
        parts = [("graph", self.graph), *sorted(self.settings.items())]
        whole = hashlib.sha256()
        for kind, name in parts + [("weights", name) for name in self.weights]:
            with open_input(self.folder / name) as stream:
                part = hashlib.file_digest(cast(BufferedReader, stream), "sha256")
            whole.update(f"{kind} {part.hexdigest()}\n".encode())
        return whole.hexdigest()

    def read(self, kind: str) -> Any:
        """The content of a settings file, or an empty dictionary if the model has none."""
        if kind not in self.settings:
            return {}
        with self.reading(self.settings[kind]):
            return json.loads((self.folder / self.settings[kind]).read_bytes())

    @contextmanager
    def reading(self, what: str) -> Iterator[None]:
        """Blame the model's files for any failure: its libraries raise plain `Exception`."""
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            cause = printable(" ".join(str(error).split())[:300])
            raise InputError(
                f"Cannot use {printable(what)} of {self.label}: it is damaged or unsupported "
                f"({cause}). Download or export the model again, or choose another. Its files "
                f"are in {printable(str(self.folder))}."
            ) from None

    def unsupported(self, what: str, cure: str = "Choose another model.") -> InputError:
        return InputError(f"{self.label} {what}, which vicinal does not support. {cure}")

    def _escape(self, path: str) -> InputError:
        return InputError(
            f"{self.label} reads weights from {path!r}, outside its own folder. Export it with "
            "its weights beside the ONNX file, or choose another model."
        )
