"""An ONNX graph, run on one item at a time.

In a batch, a quantized model scales all items by their common range, which moved MiniLM's unit
vectors by up to 0.03 a coordinate. Alone and on one thread, an item gets the same bits whatever
comes with it, so a cached vector equals a fresh one. Threads share out the items instead.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.progress import notice
from vicinal.base.wording import listing
from vicinal.data.pretrained.extra import library
from vicinal.data.pretrained.files import ModelFiles

_FATAL_ONLY = 4
_TYPES = {
    "tensor(bool)": np.bool_,
    "tensor(double)": np.float64,
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(int32)": np.int32,
    "tensor(int64)": np.int64,
}


class Graph:
    """`inputs` holds each input's shape, with None for an axis of free length."""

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
        self.outputs: list[str] = [each.name for each in self._session.get_outputs()]

    def choose_output(self, preferred: Sequence[str]) -> str:
        """The first of the preferred outputs that the graph has, or else its own first."""
        others = sorted(self.outputs, key=lambda name: name == "logits")
        return next(name for name in (*preferred, *others) if name in self.outputs)

    def warn_of_scores(self, output: str) -> None:
        if output == "logits":
            notice(
                f"{self._files.label} gives only class scores, so those serve as vectors. "
                "A model exported for feature extraction usually does better."
            )

    def run(self, item: Mapping[str, NDArray[Any]], output: str) -> NDArray[np.float64]:
        """One item's output, without the batch axis. Copies fill a batch of fixed size."""
        with self._files.reading(self._files.graph):
            batch: dict[str, NDArray[Any]] = {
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
