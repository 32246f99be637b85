"""Many texts or pictures to unit vectors, through the cache."""

import hashlib
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.progress import Advance, notice, task
from vicinal.base.wording import counted
from vicinal.data.columns.spelling import factorize
from vicinal.data.dataset import EmbedderRecord
from vicinal.data.pretrained.cache import Cache
from vicinal.data.pretrained.files import ModelFiles
from vicinal.data.pretrained.graph import Graph
from vicinal.data.pretrained.picture import Picture, PictureModel
from vicinal.data.pretrained.text import TOKENS, TextModel
from vicinal.search.threads import in_threads, spans, thread_count

_RECIPE = 1
"""Part of the cache's name. Raise it with any change to the vector of a prepared item."""
_ITEMS_A_THREAD = 32
"""How many items are in memory at once, and lost if the run is interrupted."""
_SECONDS_AN_ITEM = 5e-3


class Embedder:
    """A pretrained model, from `open_embedder` or `reopen_embedder`.

    On one machine, an item's vector has the same bits whatever other items come with it.

    Attributes
    ----------
    record : EmbedderRecord
        What a saved model keeps, to find this one again.
    """

    def __init__(self, files: ModelFiles, name: str, revision: str) -> None:
        digest = files.digest  # checks the side files' paths before onnxruntime sees them
        graph = Graph(files)
        takes: Literal["texts", "pictures"] = "texts" if TOKENS in graph.inputs else "pictures"
        kind: Any = TextModel if takes == "texts" else PictureModel
        self._model = kind(files, graph)
        self._label = files.label
        with files.reading("the settings"):
            sample, _ = self._model.embed(self._model.prepare(self._model.sample())[0])
        self._model.warn()
        self.record = EmbedderRecord(name, revision, digest, takes, len(sample))

    def texts(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one row of unit length for each text. A notice counts those that were cut."""
        self._require("texts")
        codes, distinct = factorize(np.fromiter(texts, object, len(texts)))
        vectors, cut = self._embed(distinct)
        if n_cut := cut[codes].sum():
            notice(
                f"Cut {n_cut:,} of {counted(len(texts), 'text')} to the first "
                f"{self._model.limit:,} tokens, which is all that {self._label} reads."
            )
        return vectors if len(distinct) == len(texts) else vectors[codes]

    def pictures(self, items: Sequence[Picture]) -> NDArray[np.float32]:
        """Return one row of unit length for each file, Pillow image or array of bytes."""
        self._require("pictures")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")  # of odd metadata, and large sizes
            return self._embed(items)[0]

    def _require(self, given: str) -> None:
        if given != self.record.takes:
            raise InputError(
                f"{self._label} embeds {self.record.takes}, not {given}. "
                f"Choose a model for {given}."
            )

    def _embed(self, items: Sequence[Any]) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        vectors = np.empty((len(items), self.record.width), np.float32)
        cut = np.empty(len(items), bool)
        with (
            Cache(f"{self.record.digest}-{_RECIPE}") as cache,
            task(f"Embedding {self.record.takes}", len(items)) as advance,
        ):
            for span in spans(len(items), _ITEMS_A_THREAD * thread_count(None)):
                for row, entry in enumerate(self._entries(items[span], cache, advance), span.start):
                    vectors[row], cut[row] = np.frombuffer(entry[:-1], "<f4"), entry[-1]
        return vectors, cut

    def _entries(self, items: Sequence[Any], cache: Cache, advance: Advance) -> list[bytes]:
        """Each item's entry, from the cache or else computed and stored."""
        if self.record.takes == "pictures":
            pairs = list(_in_parallel(self._keyed, items))
        else:
            pairs = [self._keyed(item) for item in items]
        prepared = dict(pairs)
        known = {key: entry for key in prepared if (entry := cache.get(key))}
        missing = [key for key in prepared if key not in known]
        advance(len(items) - len(missing))
        new = {}
        try:
            with closing(_in_parallel(self._entry, [prepared[key] for key in missing])) as entries:
                for key, entry in zip(missing, entries, strict=True):
                    new[key] = entry
                    advance(1)
        finally:
            cache.put(new)
        known |= new
        return [known[key] for key, _ in pairs]

    def _keyed(self, item: Any) -> tuple[bytes, Any]:
        prepared, content = self._model.prepare(item)
        return hashlib.sha256(content).digest(), prepared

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
