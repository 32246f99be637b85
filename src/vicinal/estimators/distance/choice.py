"""Choosing among plain and learned distances, on rows that none of them was trained on."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vicinal.estimators.distance import held_out
from vicinal.estimators.distance.column_weights import learn_weights
from vicinal.estimators.distance.embedding import Embedding, Metric, Scaling
from vicinal.estimators.distance.lesson import Lesson
from vicinal.estimators.distance.linear_map import learn_map
from vicinal.estimators.distance.plain import shared_scale, z_scores
from vicinal.estimators.distance.target_means import with_means
from vicinal.estimators.distance.voting import KS, PLANES, Verdict, choose_vote
from vicinal.estimators.votes import Floats

_MOST_ROWS = 40_000
_MOST_CELLS = 5_000_000
_MOST_QUERIES = 4000
_FEWEST_TO_WEIGH = 60
_FEWEST_TO_MAP = 400
_ENOUGH_TO_KEEP = 20_000
_WIDEST_MANHATTAN = 128
_WIDEST_MAP = 128
_WIDEST_WEIGHTED = 2000
# The lengths of the words to try, in units of a typical distance between neighbors without them.
_TEXT_WEIGHTS = (1, 3, 10)
# By how many standard errors each must beat the best of those before it.
_MARGINS: dict[Scaling, float] = {"z-score": 0, "shared": 2, "weighted": 0, "mapped": 0.5}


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
    question = held_out.hold_out(sample, _MOST_QUERIES)
    inner = sample.take(np.flatnonzero(question.known))
    candidates = [plain]
    if cells.numbers.shape[1] > 1:
        candidates.append(shared_scale(plain, cells))
    if len(inner.typical_rows) >= _FEWEST_TO_WEIGH and columns <= _WIDEST_WEIGHTED:
        candidates += _learned(inner, plain, metric, len(lesson), rng)
    best = _best(sample, question, candidates)
    if best.scaling in ("weighted", "mapped") and best.width and len(inner) < _ENOUGH_TO_KEEP:
        for again in _learned(sample, plain, metric, len(lesson), rng):
            if again.scaling == best.scaling:
                best = replace(again, text_weight=best.text_weight)
                break
    return with_means(best, lesson, np.ones(len(lesson), bool))


def _learned(
    lesson: Lesson, plain: Embedding, metric: Metric | None, all_rows: int, rng: np.random.Generator
) -> Iterator[Embedding]:
    weighted = learn_weights(lesson, plain, metric or "manhattan", all_rows, rng)
    yield weighted
    can_map = 1 < weighted.width <= _WIDEST_MAP and len(lesson.typical_rows) >= _FEWEST_TO_MAP
    if can_map and metric != "manhattan":
        yield learn_map(lesson, weighted, rng)


def _best(lesson: Lesson, question: held_out.Question, candidates: list[Embedding]) -> Embedding:
    def judged(embedding: Embedding) -> tuple[Verdict, float]:
        (found,) = held_out.find_neighbors(lesson, embedding, [question], KS[-1])
        return choose_vote(lesson, [found], PLANES[:1]), float(found.distances[:, :10].mean())

    importance = lesson.importance(question.queries)
    best = candidates[0]
    verdict, reach = judged(best)
    for candidate in candidates[1:]:
        other, other_reach = judged(candidate)
        gains = verdict.row_losses - other.row_losses
        if _is_clear_gain(gains, importance, _MARGINS[candidate.scaling]):
            best, verdict, reach = candidate, other, other_reach
    if lesson.cells.words is None:
        return best
    # Rows that are equal in all else have a reach near 0, which words of any length would swamp.
    mixed = [replace(best, text_weight=max(reach, 0.3) * factor) for factor in _TEXT_WEIGHTS]
    plain = candidates[0]
    mixed.append(replace(plain, weights=np.zeros_like(plain.weights), text_weight=1.0))
    losses = [importance @ each.row_losses for each in (verdict, *(judged(m)[0] for m in mixed))]
    return [best, *mixed][int(np.argmin(losses))]


def _is_clear_gain(gains: Floats, importance: Floats, standard_errors: float) -> bool:
    """A paired test. A few lucky rows must not unseat the likelier distance."""
    mean = importance @ gains
    return bool(mean > standard_errors * np.linalg.norm(importance * (gains - mean)))
