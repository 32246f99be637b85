"""Choosing among plain and learned distances, on rows that none of them was trained on."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.learning import folds
from vicinal.learning.distances.embedding import LEARNED, Embedding, Metric, Scaling
from vicinal.learning.distances.linear import learn_map
from vicinal.learning.distances.plain import shared_scale, z_scores
from vicinal.learning.distances.target_means import with_means
from vicinal.learning.distances.weighted import learn_weights
from vicinal.learning.training_set import Lesson
from vicinal.learning.voting import FALLOFFS, KS, PLANES, choose_vote

_MOST_ROWS = 40_000
_MOST_CELLS = 5_000_000
_MOST_QUERIES = 4000
_ENOUGH_QUERIES = 600
_FEWEST_TO_WEIGH = 60
_FEWEST_TO_MAP = 400
_ENOUGH_TO_KEEP = 15_000
_WIDEST_MANHATTAN = 128
_WIDEST_MAP = 128
_WIDEST_WEIGHTED = 2000
# The lengths of the words to try, in units of a typical distance between neighbors without them.
_TEXT_WEIGHTS = (0.5, 1.5, 4, 10)
# While learning leads plain scaling by so many standard errors, more rows are worth asking about.
_IN_DOUBT = (-0.5, 2.5)


class _Trial(NamedTuple):
    """A distance, its loss on each held-out row, and how far those are from their neighbors."""

    embedding: Embedding
    losses: Floats
    reach: float


def choose_distance(
    lesson: Lesson, rng: np.random.Generator, metric: Metric | None = None
) -> Embedding:
    """Learn the candidates on some rows, compare them on the rest, and relearn the winner on all.

    With a `metric`, only distances under it are considered.
    """
    cells = lesson.cells
    columns = cells.numbers.shape[1] + cells.categories.shape[1]
    sample = lesson.sample(int(np.clip(_MOST_CELLS // max(1, columns), 2000, _MOST_ROWS)))
    plain = z_scores(sample.cells, metric or "euclidean", len(lesson))
    if not columns:
        return replace(plain, text_weight=1.0)
    if cells.words is not None or (metric is None and columns > _WIDEST_MANHATTAN):
        metric = "euclidean"
    plains = [plain, shared_scale(plain, cells)] if len(plain.fill) > 1 else [plain]

    def learned(rows: Lesson) -> Iterator[Embedding]:
        if len(rows.typical_rows) < _FEWEST_TO_WEIGH or columns > _WIDEST_WEIGHTED:
            return
        yield (weighted := learn_weights(rows, plain, metric or "manhattan", len(lesson), rng))
        can_map = 1 < weighted.width <= _WIDEST_MAP and len(rows.typical_rows) >= _FEWEST_TO_MAP
        if can_map and metric != "manhattan":
            yield learn_map(rows, weighted, rng)

    rounds, asked = [], np.empty(0, np.intp)
    for question in folds.hold_outs(sample, _MOST_QUERIES):
        candidates = [*plains, *learned(sample.take(np.flatnonzero(question.known)))]
        rounds.append({each.scaling: _try(sample, question, each) for each in candidates})
        asked = np.concatenate([asked, question.queries])
        winner, lead = _compare(rounds, sample.importance(asked))
        settled = len(asked) >= _ENOUGH_QUERIES or not _IN_DOUBT[0] < lead < _IN_DOUBT[1]
        if settled and lesson.times is None:
            break
    best = rounds[-1][winner].embedding
    if cells.words is not None:
        best = _with_text(sample, question, rounds[-1][winner], plain)
    if best.scaling in LEARNED and np.count_nonzero(question.known) < _ENOUGH_TO_KEEP:
        again = next((each for each in learned(sample) if each.scaling == winner), best)
        best = replace(again, text_weight=best.text_weight)
    return with_means(best, lesson, np.ones(len(lesson), bool))


def _try(lesson: Lesson, question: folds.Question, embedding: Embedding) -> _Trial:
    (found,) = folds.find_neighbors(lesson, embedding, [question], KS[-1])
    # A coarse search of the votes is enough to rank distances.
    losses = choose_vote(lesson, [found], PLANES[:1], FALLOFFS[2::2]).row_losses
    return _Trial(embedding, losses, float(np.median(found.distances[:, :10])))


def _compare(rounds: list[dict[Scaling, _Trial]], importance: Floats) -> tuple[Scaling, float]:
    """The winner, and by how many standard errors learning leads plain scaling.

    Each candidate must beat the best before it by a margin, so that a few lucky rows do not
    unseat a likelier one. Learning is the likelier once there are many rows.
    """
    losses = {
        name: np.concatenate([trials[name].losses for trials in rounds])
        for name in rounds[0]
        if all(name in trials for trials in rounds)
    }
    margins = {"shared": 2, "weighted": min(1, 200 / len(importance)), "mapped": 0.5}
    winner, *others = losses
    lead = -np.inf
    for name in others:
        gains = losses[winner] - losses[name]
        mean = np.sum(importance * gains)
        errors = mean / (np.hypot.reduce(importance * (gains - mean)) + 1e-12)
        if name in LEARNED:
            lead = max(lead, errors)
        if errors > margins[name]:
            winner = name
    return winner, lead


def _with_text(
    lesson: Lesson, question: folds.Question, without: _Trial, plain: Embedding
) -> Embedding:
    """Choose the one weight of the words, from none to all."""
    # Rows that are equal in all else have a reach of 0, which is no unit.
    unit = max(without.reach, 0.3)
    candidates = [replace(without.embedding, text_weight=unit * each) for each in _TEXT_WEIGHTS]
    candidates.append(replace(plain, weights=np.zeros_like(plain.weights), text_weight=1.0))
    trials = [without, *(_try(lesson, question, each) for each in candidates)]
    importance = lesson.importance(question.queries)
    return min(trials, key=lambda trial: float(np.sum(importance * trial.losses))).embedding
