"""Models made from a part of the training rows."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.findings.study import Study
from vicinal.learning.predictor import Predictor
from vicinal.learning.training_set import TrainingSet, places_among_equals
from vicinal.learning.voting import tune_vote
from vicinal.model.fitting import tune

_QUERIES_FOR_A_VOTE = 1500


def places_in_line(training: TrainingSet, rng: np.random.Generator) -> Floats:
    """A number from 0 to 1 for each row, so that the rows in any stretch make a smaller sample.

    A group has one place, and each class is spread evenly. With times, the latest rows are first.
    """
    if training.times is not None:
        return (np.argsort(-training.times, kind="stable").argsort() + 0.5) / len(training)
    firsts = np.unique(training.groups, return_index=True)[1]
    order = rng.permutation(len(firsts))
    classes = training.targets[firsts[order]] if training.n_classes else np.zeros_like(order)
    counts = np.bincount(classes)
    spread = (places_among_equals(classes) + rng.random(len(counts))[classes]) / counts[classes]
    places = np.empty(len(order))
    places[order[np.argsort(spread)]] = (np.arange(len(order)) + 0.5) / len(order)
    return places[training.groups]


def refitted(study: Study, rows: Integers) -> Predictor:
    """What a fit would learn from these rows alone."""
    fitted, separation = study.fitted, study.fitted.separation.take(rows)
    with progress.shown_by(lambda *_: nullcontext(lambda _done: None)):
        return tune(
            fitted.training.take(rows),
            fitted.schema,
            separation,
            balanced=fitted.balanced,
            seed=fitted.provenance.seed,
        )[0]


def thinned(study: Study, rows: Integers) -> Predictor:
    """The model's own distance and vote, with only these rows as voters and in the target means."""
    model, known = study.fitted.predictor, np.zeros(len(study.training_set), bool)
    known[rows] = True
    distance = study.distance.for_fold(study.training_set, known)
    return replace(model, training=model.training.take(rows), distance=distance, search=None)


def retuned(study: Study, rows: Integers) -> Predictor:
    """The model's own distance, with the vote that suits these rows."""
    tuned = tune_vote(study.training_set.take(rows), study.distance, _QUERIES_FOR_A_VOTE)
    return replace(thinned(study, rows), vote=tuned.vote)
