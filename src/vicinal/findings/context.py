"""What the findings share: the model, one neighbor graph, and the rows that are fair to ask."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vicinal.base import progress
from vicinal.base.arrays import Floats, Integers, Mask, error_unit
from vicinal.data.dataset import Examples
from vicinal.findings.losses import Scorer, counts_in_error
from vicinal.learning.distances.base import Distance
from vicinal.learning.ensemble.members import Ensemble
from vicinal.learning.ensemble.tuning import learn_ensemble
from vicinal.learning.folds import common_depth, leave_one_out, leave_one_out_folds, search_fold
from vicinal.learning.predictor import Predictor
from vicinal.learning.training_set import TrainingSet, numbered_groups
from vicinal.learning.vote_tuning import Vote
from vicinal.model.fitted import Fitted
from vicinal.model.split.duplicates import fingerprints, fresh_rows

_GRAPH_DEPTH = 100
_FEWEST_GRAPH_ROWS, _MOST_GRAPH_ROWS = 4000, 100_000
_MOST_PAIRS, _MOST_PRODUCTS = 2e10, 1e12
_WIDTH_OF_WORDS = 1000
_ALWAYS_AFFORDABLE = 2000
_SHARE_OF_TIME = 0.4
_NO_ROWS = np.empty(0, np.intp)

T = TypeVar("T")


class NeighborGraph(NamedTuple):
    """For each of some `rows`, up to 100 training rows outside its own group, nearest first.

    The rows are all, or a random sample, of the training rows and then of the test rows. Of a
    large group of training rows, such as many duplicates, only a few are here. `positions` count
    within a row's own part. A training row's label shaped neither the target means nor the subspace
    map by which it was placed, but it did help to choose the column weights. Time is not
    respected: a training row's neighbors may be later ones.
    """

    rows: Examples
    in_test: Mask
    positions: Integers
    distances: Floats
    indices: Integers


@dataclass(frozen=True)
class ReportContext:
    """What a finding is measured from. Each part is computed on first use.

    `goal` is the error that the user hopes for. `omits_decision` says that `fitted` is the plain
    vote of a model with a decision. Nothing here changes the model.
    """

    fitted: Fitted
    goal: float | None = None
    omits_decision: bool = False
    _records: dict[object, Any] = field(default_factory=dict, init=False)

    def record(self, measure: Callable[["ReportContext"], T]) -> T:
        """Measure a finding only once, so that another can build on it."""
        if measure not in self._records:
            self._records[measure] = measure(self)
        return self._records[measure]

    @cached_property
    def undecided(self) -> "ReportContext":
        """The same for the vote's own answers, which aim at the least error as other models do."""
        vote = self.fitted.undecided
        return self if vote is self.fitted else ReportContext(vote, self.goal, omits_decision=True)

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that a finding does not depend on those before it."""
        return np.random.default_rng(self.fitted.provenance.seed)

    # The model and its training rows

    @property
    def distance(self) -> Distance:
        return self.fitted.predictor.distance

    @cached_property
    def training(self) -> Examples:
        """All training rows, with the vectors of their texts, which need not be made again."""
        rows = self.fitted.training
        return replace(rows, features=self.distance.vocabulary.with_vectors(rows.features))

    @cached_property
    def training_set(self) -> TrainingSet:
        """All training rows, in random order."""
        fitted, separation = self.fitted, self.fitted.separation
        rows, target = self.training, fitted.schema.target
        return TrainingSet.of(rows, target, separation.groups, separation.times, fitted.balanced)

    def with_voters(self, rows: Integers) -> Predictor:
        """The model with only these training rows as voters and in the target means."""
        model, known = self.fitted.predictor, np.zeros(len(self.training_set), bool)
        known[rows] = True
        distance = self.distance.for_fold(self.training_set, known)
        return replace(model, training=self.training.take(rows), distance=distance, search=None)

    def ensemble_from(self, rows: TrainingSet, distance: Distance, vote: Vote) -> Ensemble | None:
        """The model's kind of ensemble, if it has one, learned from these rows alone."""
        own = self.fitted.predictor.ensemble
        return own and learn_ensemble(rows, distance, vote, own.encoder, self.rng(), mix=own.mix)

    @property
    def is_ordered(self) -> bool:
        """Whether rows follow each other in time, and so are not independent."""
        scope = self.fitted.evaluation.guarantee.scope
        return scope == "test_period" or self.fitted.separation.times is not None

    @property
    def seems_dependent(self) -> bool:
        """Whether the test rows may depend on each other in a way that the split passed over."""
        fitted = self.fitted
        return fitted.provenance.ignored_dependence or bool(fitted.evaluation.guarantee.warnings)

    # The test rows

    @property
    def independent_test_rows(self) -> Integers:
        """Test rows with no duplicate in training, and one of each group. Empty if reused."""
        return min(self.fitted.calibration, key=len, default=_NO_ROWS)

    @cached_property
    def fresh_test_rows(self) -> Integers:
        """One of each set of equal test rows that has no duplicate in training."""
        parts = self.fitted.test, self.fitted.training
        return fresh_rows(*(fingerprints(part.features) for part in parts))

    @cached_property
    def unseen_test_rows(self) -> Integers:
        """The test rows on which smaller models are scored, in random order. Empty if reused."""
        fitted, origin = self.fitted, self.fitted.provenance
        if not fitted.calibration:
            return _NO_ROWS
        if origin.coarse:
            rows = np.arange(len(fitted.test))
        elif origin.group is None and origin.split != "file":
            rows = self.independent_test_rows
        else:
            rows = self.fresh_test_rows
        counted = counts_in_error(fitted.evaluation.metric, fitted.test.targets[rows])
        return self.rng().permutation(rows[counted])

    def scorer(self, test: Integers, training: Integers = _NO_ROWS) -> Scorer:
        """Score answers to these test rows, followed by these training rows."""
        fitted, groups = self.fitted, numbered_groups(self.fitted.separation.groups[training])
        # A model keeps only the number of its test groups, so assume the worst: each errs as one.
        per_group = max(1.0, len(test) / (fitted.evaluation.all_rows.groups or len(fitted.test)))
        return Scorer(
            fitted.evaluation.metric,
            np.r_[fitted.test.targets[test], fitted.training.targets[training]],
            max(error_unit(fitted.training.targets), error_unit(fitted.test.targets)),
            np.r_[np.arange(len(test)), len(test) + groups],
            np.r_[np.full(len(test), np.sqrt(per_group)), np.ones(len(training))],
        )

    # Searching for neighbors

    @cached_property
    def graph(self) -> NeighborGraph:
        fitted, n_test = self.fitted, len(self.fitted.test)
        share = min(1.0, self.most_graph_rows / (len(fitted.training) + n_test))
        with progress.task("Finding each row's neighbors"):
            queries, near, neighbors = self.training_neighbors(
                self.training_set.typical_rows, round(share * len(fitted.training))
            )
            count = max(round(share * n_test), min(n_test, _FEWEST_GRAPH_ROWS // 2))
            tested = np.sort(np.random.default_rng(0).permutation(n_test)[:count])
            test = fitted.test.take(tested)
            distances, indices = fitted.predictor.neighbors(test.features, neighbors.shape[1])
        return NeighborGraph(
            fitted.training.take(queries).followed_by(test),
            np.arange(len(queries) + len(test)) >= len(queries),
            np.concatenate([queries, tested]),
            np.concatenate([near, distances]),
            np.concatenate([neighbors, indices]),
        )

    def training_neighbors(self, rows: Integers, most: int) -> tuple[Integers, Floats, Integers]:
        """Up to `most` of these training rows, with their neighbors' distances and positions."""
        full, distance = self.training_set, self.distance
        # Rare classes are not favored, so that a share of these rows is a share of all.
        training = _WithQueries(full.features, full.targets, full.n_classes, full.groups, rows=rows)
        if (vectors_for := distance.cross_fitter(training)) is None:
            found = leave_one_out(training, distance, most, _GRAPH_DEPTH)
        else:
            # The model's own distance has drawn each row toward its label, right or wrong.
            folds = leave_one_out_folds(training, most, hide_labels=True)
            depth, metric = common_depth(training, folds, _GRAPH_DEPTH), distance.metric
            found = (search_fold(training, f, vectors_for(f.known), depth, metric) for f in folds)
        queries, distances, indices = zip(*(each[:3] for each in found), strict=True)
        return np.concatenate(queries), np.concatenate(distances), np.concatenate(indices)

    def search_width(self, of_words: int = _WIDTH_OF_WORDS) -> int:
        """About how many coordinates a distance takes, if a text's words count as so many."""
        words = self.fitted.schema.n_embedded or of_words
        return max(1, self.distance.width + words * self.distance.uses_texts)

    def affordable_queries(self, most: int) -> int:
        """How many rows can be searched for among all the training rows in a few seconds."""
        return int(min(most, max(_ALWAYS_AFFORDABLE, _SHARE_OF_TIME * self._searchable_rows)))

    @property
    def most_graph_rows(self) -> float:
        return min(max(self._searchable_rows, _FEWEST_GRAPH_ROWS), _MOST_GRAPH_ROWS)

    @property
    def _searchable_rows(self) -> float:
        """How many rows can be searched for among all the training rows in some ten seconds."""
        return min(_MOST_PAIRS, _MOST_PRODUCTS / self.search_width()) / len(self.fitted.training)


@dataclass(frozen=True, kw_only=True)
class _WithQueries(TrainingSet):
    """A training set whose folds take their queries from the given `rows`."""

    rows: Integers

    @cached_property
    def typical_rows(self) -> Integers:
        return self.rows


def first_reason(reasons: Mapping[T, object]) -> T | None:
    """The first of these reasons for withholding a figure that applies."""
    return next((reason for reason, applies in reasons.items() if applies), None)
