"""Asking about training rows as if they were new."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vicinal.base.arrays import Integers
from vicinal.learning.training_set import FOLDS, numbered
from vicinal.model.predictor import Predictor, Space
from vicinal.model.split.groups import Separation


def folds(separation: Separation, rows: Integers, most: int) -> Iterator[tuple[Integers, Integers]]:
    """Split `rows` into voters and queries, in turns until `most` have been asked about.

    Groups stay whole. Where rows have times, each turn asks about a period, the latest first.
    """
    groups = numbered(separation.groups[rows])
    places = groups
    if separation.times is not None:
        starts = np.full(groups.max() + 1, np.inf)
        np.minimum.at(starts, groups, separation.times[rows])
        places = np.argsort(-starts, kind="stable").argsort()[groups]
    parts = places * FOLDS // (places.max() + 1)
    for part in np.unique(parts):
        voters, queries = rows[parts != part], rows[parts == part][:most]
        if len(voters) and len(queries):
            most -= len(queries)
            yield voters, queries


def among(predictor: Predictor, voters: Integers) -> Predictor:
    """The same predictor, with only these of its training rows."""
    vote, count = predictor.vote, len(voters)
    return replace(
        predictor,
        space=Space(predictor.training.take(voters), predictor.space.encoding),
        vote=replace(vote, k=min(vote.k, count), plane_rows=min(vote.plane_rows, count)),
    )
