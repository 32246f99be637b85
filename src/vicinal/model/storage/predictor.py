"""The stored form of a predictor and of its tuning."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from vicinal.data.dataset import (
    Examples,
    Schema,
)
from vicinal.estimators.votes import TIE_BREAKS, WEIGHTINGS
from vicinal.model.encoding import Encoding
from vicinal.model.predictor import METRIC, Predictor, Space, Vote
from vicinal.model.storage.rows import Arrays
from vicinal.model.tuning import Tuning

_ENCODING_ARRAYS = ("fill", "center", "scale", "indicators")


def predictor_parts(predictor: Predictor, tuning: Tuning) -> tuple[dict[str, Any], Arrays]:
    encoding = predictor.space.encoding
    content = {
        "encoding": {"scaling": encoding.scaling, "precision": encoding.precision},
        "metric": METRIC,
        "vote": asdict(predictor.vote),
        "tuning": {"queries": tuning.queries},
    }
    arrays = {f"encoding/{name}": getattr(encoding, name) for name in _ENCODING_ARRAYS}
    return content, arrays | {"tuning/losses": tuning.losses}


def read_predictor(
    content: Mapping[str, Any], arrays: Arrays, schema: Schema, training: Examples
) -> tuple[Predictor, Tuning]:
    """Raise ValueError if the parts do not fit together."""
    learned: dict[str, Any] = {name: arrays[f"encoding/{name}"] for name in _ENCODING_ARRAYS}
    encoding, vote = Encoding(**content["encoding"], **learned), Vote(**content["vote"])
    if not (
        content["metric"] == METRIC
        and _encoding_fits(encoding, schema)
        and isinstance(vote.k, int)
        and 1 <= vote.k <= len(training)
        and vote.weights in WEIGHTINGS
        and vote.tie_break in TIE_BREAKS
    ):
        raise ValueError("the predictor does not fit its rows")
    tuning = Tuning(content["tuning"]["queries"], arrays["tuning/losses"])
    return Predictor(Space(training, encoding), vote, schema.target), tuning


def _encoding_fits(encoding: Encoding, schema: Schema) -> bool:
    per_number = (encoding.fill, encoding.center, encoding.scale)
    columns, _ = encoding.indicators.T
    return bool(
        encoding.precision in ("float32", "float64")
        and all(each.shape == (schema.n_numbers,) for each in per_number)
        and np.isfinite(per_number).all()
        and (encoding.scale > 0).all()
        and encoding.indicators.dtype == np.int32
        and ((columns >= 0) & (columns < len(schema.categories))).all()
    )
