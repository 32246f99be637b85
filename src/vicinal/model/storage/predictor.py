"""The stored form of a predictor and of its tuning."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any, get_args

import numpy as np

from vicinal.data.dataset import Examples, Schema
from vicinal.learning.distances.embedding import Embedding, Metric, Scaling
from vicinal.learning.votes import TIE_BREAKS
from vicinal.learning.voting import FALLOFFS, Vote
from vicinal.model.encoding import Encoding
from vicinal.model.guarantee.spread import KNOTS, SIGNALS, Spread
from vicinal.model.predictor import Predictor, Space
from vicinal.model.storage.rows import Arrays
from vicinal.model.storage.subspace import read_subspace, subspace_arrays, subspace_content
from vicinal.model.tuning import Tuning
from vicinal.model.words import Vocabulary
from vicinal.search.approximate.policy import Frozen
from vicinal.search.approximate.stored import frozen_parts, read_frozen
from vicinal.search.sketches import sketch_width

_SETTINGS = ("scaling", "precision", "text_weight")
_POSITIONS = ("flagged", "indicators", "mean_columns", "instants")
_VALUES = ("fill", "center", "scale", "means", "weights", "knots", "heights", "matrix", "limits")


def predictor_parts(predictor: Predictor, tuning: Tuning) -> tuple[dict[str, Any], Arrays]:
    encoding = predictor.space.encoding
    embedding, vocabulary, subspace = encoding.embedding, encoding.vocabulary, encoding.subspace
    effort, cells = frozen_parts(predictor.space.effort)
    content = {
        "encoding": {name: getattr(embedding, name) for name in _SETTINGS},
        "subspace": subspace_content(subspace),
        "terms": vocabulary.terms,
        "metric": embedding.metric,
        "search": effort,
        "vote": asdict(predictor.vote),
        "uncertainty": {"smoothing": predictor.smoothing, "by_class": predictor.by_class},
        "tuning": {"queries": tuning.queries},
    }
    arrays = {f"encoding/{name}": getattr(embedding, name) for name in _POSITIONS + _VALUES}
    arrays |= {"encoding/rarity": vocabulary.rarity, **subspace_arrays(subspace), **cells}
    if predictor.spread:
        arrays |= {f"spread/{name}": each for name, each in vars(predictor.spread).items()}
    return content, arrays | {"tuning/losses": tuning.losses, "tuning/usual": tuning.usual}


def read_predictor(
    content: Mapping[str, Any], arrays: Arrays, schema: Schema, training: Examples
) -> tuple[Predictor, Tuning]:
    """Raise ValueError if the parts do not fit together."""
    learned: dict[str, Any] = {name: arrays[f"encoding/{name}"] for name in _POSITIONS + _VALUES}
    embedding = Embedding(metric=content["metric"], **content["encoding"], **learned)
    vocabulary = Vocabulary(tuple(map(tuple, content["terms"])), arrays["encoding/rarity"])
    vote = Vote(**content["vote"])
    subspace = read_subspace(content["subspace"], arrays, schema)
    tuning = Tuning(content["tuning"]["queries"], arrays["tuning/losses"], arrays["tuning/usual"])
    effort = read_frozen(content["search"], arrays)
    smoothing, by_class = (content["uncertainty"][name] for name in ("smoothing", "by_class"))
    spread = None
    if any(name.startswith("spread/") for name in arrays):
        spread = Spread(*(arrays[f"spread/{each.name}"] for each in fields(Spread)))
    if not (
        _values_are_sound(embedding)
        and _shapes_fit(embedding, subspace.width if subspace else schema.n_numbers, schema)
        and not (subspace and embedding.text_weight)
        and tuning.usual.shape == (2 if subspace else 0, 2)
        and np.isfinite(tuning.usual).all()
        and _vocabulary_fits(vocabulary, schema)
        and _cells_fit(effort, embedding, schema)
        and _vote_fits(vote, embedding, len(training))
        and 0 <= smoothing < 1
        and isinstance(by_class, bool)
        and (spread is None or _spread_is_sound(spread))
    ):
        raise ValueError("the predictor does not fit its rows")
    space = Space(training, Encoding(vocabulary, embedding, subspace), effort)
    return Predictor(space, vote, schema.target, smoothing, by_class, spread), tuning


def predictor_from_format_2(
    content: Mapping[str, Any], arrays: Arrays
) -> tuple[dict[str, Any], Arrays]:
    """Fill in what format 2 lacked, so that the predictor answers as it did."""
    times: Arrays = {
        "encoding/instants": np.empty(0, np.int32),
        "encoding/limits": np.empty((0, 2)),
    }
    return {**content, "uncertainty": {"smoothing": 0.0, "by_class": False}}, {**arrays, **times}


def _values_are_sound(embedding: Embedding) -> bool:
    values = [getattr(embedding, name) for name in _VALUES]
    return bool(
        embedding.scaling in get_args(Scaling)
        and embedding.metric in get_args(Metric)
        and embedding.precision in ("float32", "float64")
        and 0 <= embedding.text_weight < np.inf
        and all(each.dtype == np.float64 and np.isfinite(each).all() for each in values)
        and all(getattr(embedding, name).dtype == np.int32 for name in _POSITIONS)
        and (embedding.scale > 0).all()
        and (embedding.weights >= 0).all()
        and (np.diff(embedding.knots) >= 0).all()
    )


def _spread_is_sound(spread: Spread) -> bool:
    return bool(
        all(each.dtype == np.float64 and np.isfinite(each).all() for each in vars(spread).values())
        and spread.knots.shape == spread.heights.shape == (SIGNALS, KNOTS)
        and spread.floors.ndim == spread.ceilings.ndim == 1
        and (np.diff(spread.knots) >= 0).all()
        and (spread.heights > 0).all()
    )


def _shapes_fit(embedding: Embedding, n_numbers: int, schema: Schema) -> bool:
    n_means = len(embedding.mean_columns)
    columns, _ = embedding.indicators.T
    columns = np.concatenate([columns, embedding.mean_columns])
    per_number = (embedding.fill, embedding.center, embedding.scale)
    n_curves, n_knots = embedding.knots.shape
    n_tables, n_levels = embedding.means.shape
    return bool(
        all(each.shape == (n_numbers,) for each in per_number)
        and embedding.flagged.ndim == 1
        and embedding.limits.shape == (*embedding.fill[embedding.instants].shape, 2)
        and ((embedding.flagged >= 0) & (embedding.flagged < n_numbers)).all()
        and ((columns >= 0) & (columns < len(schema.categories))).all()
        and (n_tables == n_means and n_levels > 0)
        and embedding.weights.shape == (n_numbers + len(embedding.flagged) + len(columns),)
        and embedding.heights.shape == embedding.knots.shape
        and (n_curves == 0 or (n_curves == n_numbers and n_knots > 1))
        and embedding.matrix.shape in ((0, 0), (embedding.width,) * 2)
        and (len(schema.texts) if embedding.text_weight else embedding.width)
    )


def _vocabulary_fits(vocabulary: Vocabulary, schema: Schema) -> bool:
    return bool(
        len(vocabulary.terms) == (0 if schema.embedder else len(schema.texts))
        and all(isinstance(term, str) for terms in vocabulary.terms for term in terms)
        and vocabulary.rarity.shape == (sum(map(len, vocabulary.terms)),)
        and ((vocabulary.rarity >= 1) & (vocabulary.rarity < 100)).all()
    )


def _cells_fit(effort: Frozen | None, embedding: Embedding, schema: Schema) -> bool:
    if effort is None or effort.centroids is None:
        return True
    words = schema.n_embedded * bool(embedding.text_weight)
    is_dense = bool(words or not embedding.text_weight)
    return is_dense and len(effort.centroids.center) == sketch_width(embedding.width + words)


def _vote_fits(vote: Vote, embedding: Embedding, n_rows: int) -> bool:
    return (
        all(isinstance(each, int) for each in (vote.k, vote.power, vote.plane_rows))
        and 1 <= vote.k <= n_rows
        and vote.power in dict(FALLOFFS)
        and vote.tie_break in TIE_BREAKS
        and 0 <= vote.plane_rows <= (n_rows if embedding.width else 0)
        and all(0 <= each < np.inf for each in (vote.offset, vote.ridge, vote.blend))
    )
