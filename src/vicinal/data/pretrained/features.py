"""Adding a pretrained model's vectors to rows of texts or pictures."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.errors import InputError
from vicinal.base.wording import listing
from vicinal.data.dataset import Dataset, Features, Schema
from vicinal.data.pictures.files import choose_white, eight_bits
from vicinal.data.pretrained import Embedder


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
    shape = schema.row_shape or ()
    has_pictures = len(shape) > 1 and shape[2:] in ((), (1,), (3,))
    if has_pictures if takes == "pictures" else schema.texts:
        return
    cure = "Give a folder of pictures, or an array of shape (rows, height, width)."
    if has_pictures or schema.texts:
        cure = f"Choose a model for {'pictures' if has_pictures else 'texts'}."
    elif takes == "texts":
        others = [*(column.name for column in schema.categories), *schema.dropped]
        cure = "Leave out --embed"
        cure += f", or use --kind COL=text for one of {listing(others)}." if others else "."
    raise InputError(f"{name} embeds {takes}, and {data.name} has none. {cure}")


def _as_pictures(numbers: NDArray[Any], schema: Schema) -> NDArray[np.uint8]:
    if schema.white and not schema.pictures and np.array_equal(numbers, numbers.round()):
        numbers = eight_bits(numbers, schema.white)
    if numbers.dtype != np.uint8 and not np.array_equal(numbers, numbers.clip(0, 255).round()):
        raise InputError(
            "To be embedded, pixels must be whole numbers from 0 to 255. Scale them to that range."
        )
    return numbers.astype(np.uint8).reshape(len(numbers), *schema.row_shape or ())
