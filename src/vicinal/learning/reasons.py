"""How much each column moves a row's answer: the answer, less its mean with usual values there."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Array, Floats, Integers
from vicinal.base.threads import spans
from vicinal.data.dataset import Features, Schema
from vicinal.learning.predictor import Predictor

Places = dict[str, Integers]
"""One column's positions in each of the arrays of `Features` in which it has a part."""

_USUAL_VALUES, _SAMPLED_ROWS = 5, 5000
_ROWS_PER_BLOCK = 2000


def column_effects(
    predictor: Predictor, rows: Features, answers: Array, schema: Schema, names: Sequence[str]
) -> Floats:
    """For each row and named column, the change in the value or in the answer's probability."""
    effects = np.zeros((len(rows), len(names)))
    training = predictor.training.features
    sample = training.take(np.random.default_rng(0).permutation(len(training))[:_SAMPLED_ROWS])
    columns = [_places(schema, name) for name in names]
    usual = [list(_usual_rows(sample, places)) for places in columns]
    with progress.task("Finding the reasons", len(rows)) as advance:
        for block in spans(len(rows), _ROWS_PER_BLOCK):
            part, given = rows.take(block), answers[block]
            own = _outcome(predictor, part, given)
            for column, places in enumerate(columns):
                for donor, weight in usual[column]:
                    differs = np.flatnonzero(_key(part, places) != _key(donor, places))
                    changed = _with_cells(part.take(differs), donor, places)
                    moved = own[differs] - _outcome(predictor, changed, given[differs])
                    effects[block.start + differs, column] += weight * moved
            advance(len(part))
    return effects


def _outcome(predictor: Predictor, rows: Features, given: Array) -> Floats:
    answers = predictor.answer(rows, with_shares=True, nearest_only=True)
    if not predictor.target.classes:
        return answers.values
    return predictor.probabilities(answers)[np.arange(len(rows)), given]


def _places(schema: Schema, name: str) -> Places:
    texts = [each.name for each in schema.texts]
    sources = {
        "numbers": schema.number_sources,
        "categories": [each.name for each in schema.categories],
        "texts": texts,
        "embedded": np.repeat(texts, schema.n_embedded // max(1, len(texts))).tolist(),
    }
    found = {
        part: np.flatnonzero([each == name for each in names]) for part, names in sources.items()
    }
    return {part: positions for part, positions in found.items() if len(positions)}


def _key(rows: Features, places: Places) -> Array:
    """What orders a column's values, and tells equal ones. A missing number comes last."""
    part, positions = next(iter(places.items()))
    values = getattr(rows, part)[:, positions[0]]
    if part != "numbers":
        return values
    return np.where(np.isnan(values), np.inf, values)


def _usual_rows(sample: Features, places: Places) -> Iterator[tuple[Features, float]]:
    """Rows at evenly spaced quantiles of a column, with their weights. Equal ones are merged."""
    keys = _key(sample, places)
    quantiles = (np.arange(_USUAL_VALUES) + 0.5) / _USUAL_VALUES
    chosen = np.argsort(keys, kind="stable")[(quantiles * len(keys)).astype(int)]
    _, firsts, counts = np.unique(keys[chosen], return_index=True, return_counts=True)
    for row, count in zip(chosen[firsts], counts, strict=True):
        yield sample.take(np.array([row])), count / _USUAL_VALUES


def _with_cells(rows: Features, donor: Features, places: Places) -> Features:
    changes: dict[str, Any] = {}
    for part, positions in places.items():
        own, given = getattr(rows, part), getattr(donor, part)
        changes[part] = own.astype(np.result_type(own, given))
        changes[part][:, positions] = given[:, positions]
    return replace(rows, **changes)
