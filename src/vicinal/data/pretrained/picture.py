"""A picture to the pixels that a model takes, and its features to one vector."""

import math
import os
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from vicinal.base.errors import InputError
from vicinal.base.wording import listing
from vicinal.data.pictures.files import open_picture, plain
from vicinal.data.pretrained.files import ModelFiles
from vicinal.data.pretrained.framing import read_framing
from vicinal.data.pretrained.graph import Graph

Picture = Path | Image.Image | NDArray[np.uint8]

_OUTPUTS = ("image_embeds", "pooler_output", "last_hidden_state")
_MOST_DECODED_AT_ONCE = 8


class PictureModel:
    """`prepare` and `embed` may be called from many threads."""

    def __init__(self, files: ModelFiles, graph: Graph) -> None:
        if [len(shape) for shape in graph.inputs.values()] != [4]:
            raise files.unsupported(
                f"takes {listing(list(graph.inputs))}", "Choose a model for texts or pictures."
            )
        ((self._input, shape),) = graph.inputs.items()
        self._graph, self._framing = graph, read_framing(files)
        self._output = graph.choose_output(_OUTPUTS)
        self._channels_last = shape[3] in (1, 3) and shape[1] not in (1, 3)
        self._mode = "L" if shape[3 if self._channels_last else 1] == 1 else "RGB"
        self._decoding = threading.Semaphore(_MOST_DECODED_AT_ONCE)
        self._loading = threading.Lock()

    def sample(self) -> Picture:
        return np.full((8, 8), 128, np.uint8)

    def prepare(self, item: Picture) -> tuple[NDArray[np.uint8], bytes]:
        """The cropped pixels, and their bytes: a file that changes meanwhile cannot mislead."""
        with self._decoding:
            cropped = self._framing.cut(self._opened(item))
        pixels = np.atleast_3d(np.asarray(cropped.convert(self._mode)))
        return pixels, pixels.tobytes()

    def embed(self, pixels: NDArray[np.uint8]) -> tuple[NDArray[np.float64], bool]:
        """The vector of prepared pixels. Unlike a text, a picture is never reported as cut."""
        levels = self._framing.scaled(pixels)
        given = levels if self._channels_last else levels.transpose(2, 0, 1)
        return self._pooled(self._graph.run({self._input: given}, self._output)), False

    def warn(self) -> None:
        self._graph.warn_of_scores(self._output)

    def _pooled(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        if features.ndim == 2:
            # Patches alone fill a square. Any tokens beyond those begin with the class token.
            only_patches = math.isqrt(len(features)) ** 2 == len(features)
            return features.mean(0) if only_patches else features[0]
        channels = np.moveaxis(features, -1, 0) if self._channels_last else features
        return channels.reshape(len(channels), -1).mean(1)

    def _opened(self, item: Picture) -> Image.Image:
        if isinstance(item, str | os.PathLike):
            # A JPEG's own shrinking is crude, so the last halving is left to the model's filter.
            width, height = self._framing.least_size
            return open_picture(Path(item), (2 * width, 2 * height))
        if isinstance(item, Image.Image) and all(item.size):
            try:
                with self._loading:  # the same image may be listed twice
                    return plain(item)
            except (OSError, ValueError, SyntaxError, AssertionError, AttributeError):
                raise InputError(
                    "A picture is damaged, or was closed before it was loaded."
                ) from None
        pixels = np.asarray(item)
        if (
            pixels.dtype != np.uint8
            or not pixels.size
            or pixels.ndim < 2
            or pixels.shape[2:] not in ((), (3,))
        ):
            raise InputError(
                f"Cannot embed an array of {pixels.dtype} with the shape {pixels.shape}. Give "
                "each picture as uint8, with the shape (height, width) or (height, width, 3)."
            )
        return Image.fromarray(pixels)
