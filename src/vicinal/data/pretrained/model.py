"""A pretrained ONNX model: which files make it up, their digest, and its running graph."""

import hashlib
import importlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import Any, cast

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.errors import InputError
from vicinal.base.files import open_input
from vicinal.base.wording import listing, printable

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
_PLACES = ("*", "onnx/*", "*_Pooling/config.json")
_USUAL_GRAPHS = ("onnx/model.onnx", "model.onnx")
_GRAPH = re.compile(r"(onnx/)?[^./\\][^/\\]*\.onnx", re.IGNORECASE)
_POOLING_FILE = re.compile(r"\d+_Pooling/config\.json")
_PLAIN_PART = re.compile(r"[^\\:\x00-\x1f]*[^\\:\x00-\x20.]")
_FATAL_ONLY = 4
_TYPES = {f"tensor({name})": name for name in ("bool", "double", "float16", "int32", "int64")}
_TYPES["tensor(float)"] = "float32"


def library(name: str) -> Any:
    """Import a library of the `embed` extra, on first use."""
    # onnxruntime reads this as it loads. Its own switch comes too late for the first report.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"Embeddings need {name}, which cannot be imported ({error}). Run "
            'pip install ".[embed]" in the clone of vicinal.'
        ) from None


@dataclass(frozen=True)
class ModelFiles:
    """A `graph` among the `names` of the files in `folder`. Messages say `label`."""

    label: str
    folder: Path
    graph: str
    names: Sequence[str]

    @cached_property
    def settings(self) -> dict[str, str]:
        """The file that holds each kind of settings: at the top, or else beside the graph."""
        pooling = min(filter(_POOLING_FILE.fullmatch, self.names), default=None)
        found = {POOLING: pooling} if pooling else {}
        for place in (PurePosixPath(self.graph).parent, PurePosixPath()):
            found |= {k: str(place / k) for k in SETTINGS if str(place / k) in self.names}
        return found

    @cached_property
    def weights(self) -> dict[str, str]:
        """The graph's side files: their paths within the folder, and as the graph writes them."""
        with self.reading(self.graph):
            model = library("onnx").load(self.folder / self.graph, load_external_data=False)
            written = sorted(set(map(str, _side_files(model))))
        for path in map(PurePosixPath, written):
            if path.is_absolute() or not all(map(_PLAIN_PART.fullmatch, path.parts or [""])):
                raise self._outside_folder(str(path))
        return {str(PurePosixPath(self.graph).parent / path): path for path in written}

    @cached_property
    def digest(self) -> str:
        """A hash of the files that shape the vectors, whatever their folder or the graph's name."""
        top = self.folder.resolve()
        allowed = [top]
        if top.parent.name == "snapshots":  # a hub's cache links its files into these stores
            allowed += [above / "blobs" for above in top.parents[1:3]]
        for name in self.weights:
            if not any(map((self.folder / name).resolve().is_relative_to, allowed)):
                raise self._outside_folder(name)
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
        """Report any failure as a fault of the files: the libraries raise plain `Exception`."""
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:
            cause = printable(" ".join(str(error).split())[:300])
            raise InputError(
                f"Cannot use {printable(what)} of {self.label}: it is damaged or unsupported "
                f"({cause}). Download or export the model again, or choose another. Its "
                f"files are in {printable(str(self.folder))}."
            ) from None

    def unsupported(self, what: str, hint: str = "Choose another model.") -> InputError:
        return InputError(f"{self.label} {what}, which vicinal does not support. {hint}")

    def _outside_folder(self, path: str) -> InputError:
        return InputError(
            f"{self.label} reads weights from {path!r}, outside its own folder. Export it with "
            "its weights beside the ONNX file, or choose another model."
        )


def models_in(label: str, folder: Path, names: Sequence[str] | None = None) -> list[ModelFiles]:
    """A model for each ONNX file in a folder, or among a hub's `names`, with the usual first."""
    if names is None:
        paths = (path for place in _PLACES for path in folder.glob(place) if path.is_file())
        names = sorted(path.relative_to(folder).as_posix() for path in paths)
    usual = [name for name in _USUAL_GRAPHS if name in names]
    others = [name for name in names if _GRAPH.fullmatch(name) and name not in usual]
    return [ModelFiles(label, folder, graph, names) for graph in usual + others]


def choose_model(models: list[ModelFiles], label: str, hint: str) -> ModelFiles:
    if not models:
        raise InputError(
            f"{label} has no ONNX file. Choose a model that has one, such as "
            "Xenova/all-MiniLM-L6-v2, or export this one with "
            "scripts/export_text.py or scripts/export_timm.py."
        )
    if len(models) > 1 and models[0].graph not in _USUAL_GRAPHS:
        graphs = listing([each.graph for each in models])
        raise InputError(f"{label} has several ONNX files: {graphs}. {hint}")
    return models[0]


class OnnxGraph:
    """Runs one item at a time. `inputs` holds their shapes, with None for an axis of free length.

    In a batch, a quantized model scales all items by their common range, which moved MiniLM's unit
    vectors by up to 0.03 a coordinate. Alone and on one thread, an item gets the same bits whatever
    comes with it, so a cached vector equals a fresh one. Threads share out the items instead.
    """

    def __init__(self, files: ModelFiles) -> None:
        runtime = library("onnxruntime")
        runtime.disable_telemetry_events()
        # No library of custom operators is registered, so a graph that needs one fails to load.
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY
        with files.reading(files.graph):
            # Handed over in memory, since onnxruntime refuses the links in a hub's cache.
            weights = [np.memmap(files.folder / name, mode="r") for name in files.weights]
            if weights:
                options.add_external_initializers_from_files_in_memory(
                    list(files.weights.values()), weights, [len(each) for each in weights]
                )
            self._session = runtime.InferenceSession(
                str(files.folder / files.graph),
                options,
                ["CPUExecutionProvider"],
                enable_fallback=False,
                read_config_from_model=False,
            )
        self._files, self._weights = files, weights  # the session may go on reading them
        given = self._session.get_inputs()
        if odd := [each.type for each in given if each.type not in _TYPES]:
            raise files.unsupported(f"takes inputs of the type {listing(odd)}")
        self._types = {each.name: _TYPES[each.type] for each in given}
        self.inputs: dict[str, list[int | None]] = {
            each.name: [n if isinstance(n, int) and n > 0 else None for n in each.shape]
            for each in given
        }
        self._copies = max((shape[0] or 1 for shape in self.inputs.values() if shape), default=1)

    def choose_output(self, preferred: Sequence[str]) -> str:
        """The first of the preferred outputs that the graph has, or else its own first."""
        outputs = sorted((each.name for each in self._session.get_outputs()), key="logits".__eq__)
        return next(name for name in (*preferred, *outputs) if name in outputs)

    def run(self, item: Mapping[str, Array], output: str) -> Floats:
        """One item's output, without the batch axis. Copies fill a batch of fixed size."""
        with self._files.reading(self._files.graph):
            batch: dict[str, Array] = {
                name: np.stack([item[name].astype(self._types[name])] * self._copies)
                for name in self.inputs
            }
            result = np.asarray(self._session.run([output], batch)[0][0], np.float64)
        if not (result.ndim and result.size and np.isfinite(result).all()):
            raise InputError(
                f"{self._files.label} does not give a vector of finite numbers. If it is a "
                "half-precision copy, use the full one. Otherwise choose another model."
            )
        return result


def _side_files(message: Any) -> Iterator[str]:
    """Find the tensors at any depth. The onnx library's own walk misses the sparse ones."""
    if message.DESCRIPTOR.name == "TensorProto":
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, value in message.ListFields():
        if field.message_type:
            for each in value if isinstance(value, Sequence) else [value]:
                yield from _side_files(each)
