"""Texts or pictures to unit vectors, through a cache that lasts between runs."""

import hashlib
import math
import os
import sqlite3
import sys
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from vicinal.base.arrays import Array, Bytes, Mask, Singles
from vicinal.base.cores import thread_count
from vicinal.base.errors import InputError
from vicinal.base.files import user_path
from vicinal.base.progress import Advance, notice, task
from vicinal.base.threads import in_threads, spans
from vicinal.base.wording import counted, listing, option
from vicinal.data.dataset import Dataset, EmbedderRecord, Features, Schema
from vicinal.data.pictures.files import choose_white, eight_bits
from vicinal.data.pretrained.model import ModelFiles, OnnxGraph
from vicinal.data.pretrained.picture import PictureModel
from vicinal.data.pretrained.text import TOKENS, TextModel
from vicinal.data.spelling import factorize

_CACHE_VERSION = 1
"""Part of the cache's name. Raise it with any change to the vector of a prepared item."""
_ITEMS_A_THREAD = 32
"""How many items are in memory at once, and lost if the run is interrupted."""
_SECONDS_AN_ITEM = 5e-3
_LOCK_SECONDS = 10
_CHECK_BYTES = 16
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


class Embedder:
    """A pretrained model, from `open_embedder` or `reopen_embedder`.

    On one machine, an item's vector has the same bits whatever other items come with it. `record`
    is what a saved model keeps, to find this one again.
    """

    def __init__(self, files: ModelFiles, name: str, revision: str, prompt: str = "") -> None:
        digest = files.digest  # checks the side files' paths before onnxruntime sees them
        graph = OnnxGraph(files)
        takes: Literal["texts", "pictures"] = "texts" if TOKENS in graph.inputs else "pictures"
        if prompt and takes == "pictures":
            raise InputError(f"{files.label} embeds pictures, which take no prompt. Leave it out.")
        model: Any
        model = TextModel(files, graph, prompt) if takes == "texts" else PictureModel(files, graph)
        self._model, self._label = model, files.label
        with files.reading("the settings"):
            sample, _ = model.embed(model.prepare(model.sample)[0])
        if model.output == "logits":
            notice(
                f"{files.label} gives only class scores, so those serve as vectors. "
                "A model exported for feature extraction usually does better."
            )
        self.record = EmbedderRecord(name, revision, digest, takes, len(sample), prompt)

    def texts(self, texts: Sequence[str]) -> Singles:
        """Return one row of unit length for each text. A notice counts those that were cut."""
        self._require("texts")
        codes, distinct = factorize(np.fromiter(texts, object, len(texts)))
        vectors, cut = self._embed(distinct, lambda texts: map(self._model.prepare, texts))
        if n_cut := cut[codes].sum():
            notice(
                f"Cut {n_cut:,} of {counted(len(texts), 'text')} to the first "
                f"{self._model.limit:,} tokens, which is all that {self._label} reads."
            )
        return vectors if len(distinct) == len(texts) else vectors[codes]

    def pictures(self, items: Sequence[Any], white: float | None = None) -> Singles:
        """Return one row of unit length for each file, Pillow image or array of pixels."""
        self._require("pictures")
        prepare = partial(_in_parallel, partial(self._model.prepare, white=white))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd metadata, and large sizes
            return self._embed(items, prepare)[0]

    def _require(self, given: str) -> None:
        if given != self.record.takes:
            hint = f"Choose a model for {given}."
            raise InputError(f"{self._label} embeds {self.record.takes}, not {given}. {hint}")

    def _embed(
        self, items: Sequence[Any], prepare: Callable[[Any], Iterable[tuple[Any, bytes]]]
    ) -> tuple[Singles, Mask]:
        vectors = np.empty((len(items), self.record.width), np.float32)
        cut = np.empty(len(items), bool)
        with (
            closing(Cache(f"{self.record.digest}-{_CACHE_VERSION}")) as cache,
            task(f"Embedding {self.record.takes}", len(items)) as advance,
        ):
            for span in spans(len(items), _ITEMS_A_THREAD * thread_count(None)):
                entries = self._entries(list(prepare(items[span])), cache, advance)
                for row, entry in enumerate(entries, span.start):
                    vectors[row], cut[row] = np.frombuffer(entry[:-1], "<f4"), entry[-1]
        return vectors, cut

    def _entries(
        self, items: list[tuple[Any, bytes]], cache: "Cache", advance: Advance
    ) -> list[bytes]:
        """Each prepared item's entry, from the cache or else computed and stored."""
        keys = [hashlib.sha256(content).digest() for _, content in items]
        known = {key: entry for key in set(keys) if (entry := cache.get(key))}
        missing = {key: item[0] for key, item in zip(keys, items, strict=True) if key not in known}
        advance(len(items) - len(missing))
        try:
            with closing(_in_parallel(self._entry, list(missing.values()))) as entries:
                for key, entry in zip(missing, entries, strict=True):
                    known[key] = entry
                    advance(1)
        finally:
            cache.put({key: known[key] for key in missing if key in known})
        return [known[key] for key in keys]

    def _entry(self, prepared: Any) -> bytes:
        """The unit vector, then one byte that says whether the item was cut."""
        vector, cut = self._model.embed(prepared)
        if len(vector) != self.record.width:
            raise InputError(
                f"{self._label} gives vectors of varying length. Choose another model."
            )
        if not vector.any():
            vector = np.ones_like(vector)  # cosine needs a direction
        return (vector / np.sqrt(np.square(vector).sum())).astype("<f4").tobytes() + bytes([cut])


def _in_parallel(work: Callable[[Any], Any], items: Sequence[Any]) -> Generator[Any, None, None]:
    return in_threads(work, items, thread_count(None), _SECONDS_AN_ITEM * len(items))


def embedded_dataset(data: Dataset, originals: Sequence[Any], embedder: Embedder) -> Dataset:
    """Embed training rows, and record the embedder in their schema."""
    _check_has_items(data, embedder)
    schema, numbers = replace(data.schema, embedder=embedder.record), data.examples.features.numbers
    if schema.row_shape and (peak := float(numbers.max())) > 255:  # an array of deep pictures
        schema = replace(schema, white=choose_white(float(numbers.min()), peak, are_floats=False))
    features = embedded_features(data.examples.features, originals, schema, embedder)
    return replace(data, schema=schema, examples=replace(data.examples, features=features))


def embedded_features(
    features: Features, originals: Sequence[Any], schema: Schema, embedder: Embedder
) -> Features:
    """`originals` are the rows' pictures before they were shrunk, if they were."""
    if embedder.record.takes == "pictures":
        pictures = originals or list(_as_pictures(features.numbers, schema))
        vectors = embedder.pictures(pictures, schema.white)
    else:
        vectors = np.hstack([embedder.texts(column.tolist()) for column in features.texts.T])
        vectors /= np.float32(math.sqrt(features.texts.shape[1]))
    return replace(features, embedded=vectors)


def _check_has_items(data: Dataset, embedder: Embedder) -> None:
    schema, (name, takes) = data.schema, (embedder.record.name, embedder.record.takes)
    has_pictures = schema.is_multidimensional and (schema.row_shape or ())[2:] in ((), (1,), (3,))
    if has_pictures if takes == "pictures" else schema.texts:
        return
    hint = "Give a folder of pictures, or an array of shape (rows, height, width)."
    if has_pictures or schema.texts:
        hint = f"Choose a model for {'pictures' if has_pictures else 'texts'}."
    elif takes == "texts":
        others = [*(column.name for column in schema.categories), *schema.dropped]
        hint = f"Leave out {option('embed')}"
        as_text = option("kinds", {"COL": "text"})
        hint += f", or use {as_text} for one of {listing(others)}." if others else "."
    raise InputError(f"{name} embeds {takes}, and {data.name} has none. {hint}")


def _as_pictures(numbers: Array, schema: Schema) -> Bytes:
    if schema.white and not schema.pictures and np.array_equal(numbers, numbers.round()):
        numbers = eight_bits(numbers, schema.white)
    if numbers.dtype != np.uint8 and not np.array_equal(numbers, numbers.clip(0, 255).round()):
        raise InputError(
            "To be embedded, pixels must be whole numbers from 0 to 255. Scale them to that range."
        )
    return numbers.astype(np.uint8).reshape(len(numbers), *schema.row_shape or ())


def cache_folder() -> Path | None:
    """The folder of the cache files, or None if the user wants none."""
    chosen = os.environ.get("VICINAL_CACHE", "")
    if chosen.lower() == "off":
        return None
    if chosen:
        return user_path(chosen) / "embeddings"
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    usual = "Library/Caches" if sys.platform == "darwin" else ".cache"
    return Path(os.environ.get(variable) or Path.home() / usual) / "vicinal" / "embeddings"


class Cache:
    """Bytes in the SQLite file of this `name`, which only its owner can read.

    Keys are stored only as hashes. Each value carries a checksum of itself and its key, so damage
    reads as absence. SQLite's locks let processes share a file. No failure here stops a run.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._path: Path | None = None
        self._database: sqlite3.Connection | None = None
        with self._ignoring_failures():
            if folder := cache_folder():
                self._path = folder / f"{name}.sqlite"
                self._open(self._path)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def get(self, key: bytes) -> bytes | None:
        if self._database:
            with self._ignoring_failures():
                query = "SELECT CAST(value AS BLOB) FROM kept WHERE key = ?"
                for (stored,) in self._database.execute(query, [self._hash(key)]).fetchall():
                    if stored and stored == self._with_checksum(key, stored[_CHECK_BYTES:]):
                        return stored[_CHECK_BYTES:]
        return None

    def put(self, values: Mapping[bytes, bytes]) -> None:
        if self._database and values:
            rows = [(self._hash(k), self._with_checksum(k, value)) for k, value in values.items()]
            with self._ignoring_failures(), self._database:
                self._database.executemany("INSERT OR REPLACE INTO kept VALUES (?, ?)", rows)

    def _hash(self, data: bytes) -> bytes:
        return hashlib.sha256(f"{self._name}\n".encode() + data).digest()

    def _with_checksum(self, key: bytes, value: bytes) -> bytes:
        return self._hash(self._hash(key) + value)[:_CHECK_BYTES] + value

    def _open(self, path: Path) -> None:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        if hasattr(os, "getuid") and path.parent.stat().st_uid != os.getuid():
            raise PermissionError("it belongs to another user")  # who could plant vectors
        path.parent.chmod(0o700)
        with suppress(FileExistsError):  # closing a file drops this process's locks on it
            path.touch(0o600, exist_ok=False)
        self._database = sqlite3.connect(path, timeout=_LOCK_SECONDS)
        self._database.execute("PRAGMA synchronous = OFF")
        self._database.execute("CREATE TABLE IF NOT EXISTS kept (key BLOB PRIMARY KEY, value BLOB)")

    @contextmanager
    def _ignoring_failures(self) -> Iterator[None]:
        """Replace a damaged file, and do without one that cannot be used."""
        try:
            yield
        except (sqlite3.Error, OSError, RuntimeError, UnicodeError) as error:
            self.close()
            # A damaged schema can put bytes that are no text into SQLite's own message.
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if self._path and (code in _DAMAGE or isinstance(error, UnicodeError)):
                with suppress(sqlite3.Error, OSError):
                    self._path.unlink(missing_ok=True)
                    self._open(self._path)
                    notice(f"The cache {self._path} was damaged, and starts afresh.")
                    return
                self.close()
            notice(
                f"Going on without the cache {self._path or 'folder'} ({error}). "
                "Set VICINAL_CACHE to a folder that you can write to."
            )
