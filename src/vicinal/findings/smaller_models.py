"""Models made from a part of the training rows."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers
from vicinal.findings.study import Study
from vicinal.learning import folds
from vicinal.learning.distances.target_means import with_means
from vicinal.learning.training_set import Lesson, places_among_equals
from vicinal.learning.voting import KS, choose_vote
from vicinal.model.predictor import Predictor, Space
from vicinal.model.tuning import tune

_QUERIES_FOR_A_VOTE = 1500


def places_in_line(lesson: Lesson, rng: np.random.Generator) -> Floats:
    """A number from 0 to 1 for each row, so that the rows in any stretch make a smaller sample.

    A group has one place, and each class is spread evenly. With times, the latest rows are first.
    """
    if lesson.times is not None:
        return (np.argsort(-lesson.times, kind="stable").argsort() + 0.5) / len(lesson)
    firsts = np.unique(lesson.groups, return_index=True)[1]
    order = rng.permutation(len(firsts))
    classes = lesson.targets[firsts[order]] if lesson.n_classes else np.zeros_like(order)
    counts = np.bincount(classes)
    spread = (places_among_equals(classes) + rng.random(len(counts))[classes]) / counts[classes]
    places = np.empty(len(order))
    places[order[np.argsort(spread)]] = (np.arange(len(order)) + 0.5) / len(order)
    return places[lesson.groups]


def refitted(study: Study, rows: Integers) -> Predictor:
    """What a fit would learn from these rows alone."""
    fitted, separation = study.fitted, study.separation.take(rows)
    with progress.shown_by(lambda *_: nullcontext(lambda _done: None)):
        return tune(
            fitted.training.take(rows),
            fitted.schema,
            separation,
            balanced=fitted.balanced,
            seed=fitted.provenance.seed,
        )[0]


def thinned(study: Study, rows: Integers) -> Predictor:
    """The model's own distance and vote, with only these rows as voters and in the level means."""
    model, known = study.fitted.predictor, np.zeros(len(study.lesson), bool)
    known[rows] = True
    embedding = with_means(study.embedding, study.lesson, known)
    encoding = replace(model.space.encoding, embedding=embedding)
    return replace(model, space=Space(model.training.take(rows), encoding))


def retuned(study: Study, rows: Integers) -> Predictor:
    """The model's own distance, with the vote that suits these rows."""
    lesson, embedding = study.lesson.take(rows), study.embedding
    in_folds = bool(len(embedding.means))
    questions = folds.leave_one_out(lesson, _QUERIES_FOR_A_VOTE, in_folds=in_folds)
    verdict = choose_vote(lesson, folds.find_neighbors(lesson, embedding, questions, KS[-1]))
    return replace(thinned(study, rows), vote=verdict.vote)
