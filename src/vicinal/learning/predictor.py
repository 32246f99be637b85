"""The frozen model: training rows, a distance, and how the neighbors vote."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from vicinal.base.arrays import Array, Floats, Integers, error_unit
from vicinal.base.cores import thread_count
from vicinal.base.threads import in_threads, spans
from vicinal.data.dataset import Examples, Features, Target
from vicinal.kernels.row_filter import EVERY_ROW, RowFilter
from vicinal.learning.decision import Decision, reaches
from vicinal.learning.distances.base import Distance
from vicinal.learning.ensemble.members import EVERY_MEMBER, NO_MEMBER, Ensemble, EnsembleVote
from vicinal.learning.error_spread import Spread, signals
from vicinal.learning.training_set import TrainingSet, balancing_weights
from vicinal.learning.vote_tuning import Vote
from vicinal.learning.votes import Ballots, Rules
from vicinal.search.approximate.policy import Frozen
from vicinal.search.index import Index

_ROWS_PER_BLOCK = 20_000
_BALLOTS_IN_CACHE = 1 << 16
_SECONDS_PER_BALLOT = 1e-8
_SHARES_PER_BALLOT = 16
_ROWS_OF_A_MARGIN, _OTHERS_OF_A_MARGIN = 3, 3000


class Answers(NamedTuple):
    """For each row: a class number or value, and the distances, positions and vote weights of its
    neighbors among the training rows.

    `winners` are the vote's own answers, before any decision. Each class's share of the vote, and
    that of each answer as its confidence, have no columns unless they were asked for.
    """

    values: Array
    winners: Array
    shares: Floats
    confidences: Floats
    distances: Floats
    indices: Integers
    weights: Floats

    def take(self, rows: Integers) -> "Answers":
        return Answers._make(each[rows] for each in self)


@dataclass(frozen=True)
class Predictor:
    """Answers rows by a vote of their nearest `training` rows under the `distance`.

    `smoothing`, `by_class` and `spread` change no vote, and stay as they are when rows are added.
    """

    training: Examples
    distance: Distance
    vote: Vote
    target: Target
    search: Frozen | None = None
    """The settings of a search that may be approximate, but in the same way for any batch."""
    smoothing: float = 0.0
    """The class prior's share in a probability."""
    by_class: bool = False
    """Whether sets and "unknown" are calibrated for each class, besides all rows together."""
    spread: Spread | None = None
    """What scales an interval. Without it, all have one width and no limits."""
    decision: Decision | None = None
    ensemble: Ensemble | None = None
    """What weighs and adjusts the neighbors, beyond the plain `vote`."""

    @property
    def k(self) -> int:
        """How many neighbors vote."""
        return self.ensemble.mix.k if self.ensemble else self.vote.k

    @property
    def depth(self) -> int:
        """How many neighbors an answer needs."""
        return max(self.k, self.vote.depth)

    @property
    def trend_share(self) -> float:
        return self.ensemble.mix.trend_share if self.ensemble else 0.0

    @property
    def neural_share(self) -> float:
        return self.ensemble.mix.neural if self.ensemble else 0.0

    @property
    def has_local_fit(self) -> bool:
        """Whether a local linear fit adjusts the voters."""
        is_blended = self.ensemble is None or self.ensemble.mix.blend
        return bool(self.vote.local_fit.neighbors and is_blended)

    def answer(
        self,
        rows: Features,
        *,
        with_shares: bool = False,
        with_confidence: bool = False,
        nearest_only: bool = False,
    ) -> Answers:
        """All k neighbors vote, but with `nearest_only` the result lists just the first."""
        wholes, end, listed = list[Array](), 0, 1 if nearest_only else self.k
        needs_shares = with_shares or with_confidence or self.decision is not None
        # The search goes in blocks, so that only the result grows with the number of rows.
        blocks = (rows.take(block) for block in spans(len(rows), _ROWS_PER_BLOCK) or [slice(0)])
        for part in (x for block in blocks for x in self._counted(block, needs_shares, listed)):
            if self.target.classes and (with_confidence or self.decision):
                part = self._decided(rows.take(slice(end, end + len(part.values))), part)
            part = part if with_shares else part._replace(shares=np.empty((len(part.values), 0)))
            if len(part.values) == len(rows):
                return part
            wholes = wholes or [np.empty((len(rows), *each.shape[1:]), each.dtype) for each in part]
            start, end = end, end + len(part.values)
            for whole, piece in zip(wholes, part, strict=True):
                whole[start:end] = piece
        return Answers(*wholes)

    def neighbors(
        self, rows: Features, k: int, row_filter: RowFilter = EVERY_ROW
    ) -> tuple[Floats, Integers]:
        vectors = self.distance.transform(rows)
        if row_filter is EVERY_ROW:
            return self.index.query(vectors, k)
        return self.index.nearest(vectors, k, row_filter)

    def ballots(self, rows: Features, distances: Floats, indices: Integers) -> Ballots:
        """`indices` must hold as many neighbors as the local fit takes, or all that there are."""
        vote, fit, targets = self.vote, self.vote.local_fit, self._choices(indices)
        factors = self._class_weights[targets] if vote.balanced else np.ones(indices.shape)
        no_shifts = np.empty((len(rows), 0, indices.shape[1]))
        plain = Ballots(self._rules, targets, vote.weigh(distances) * factors, no_shifts)

        def shifts() -> Floats:
            queries = self.distance.coordinates(rows)
            return fit.shifts(queries, self._points, indices, targets, self._rules.unit)[:, None]

        if self._ensemble_vote:
            return self._ensemble_vote.ballots(rows, indices, vote, plain, factors, shifts)
        return plain._replace(adjustments=fit.blend * shifts()) if fit.neighbors else plain

    def own_ballots(
        self, rows: Features, positions: Integers, distances: Floats, indices: Integers
    ) -> Ballots:
        """The `ballots` of training rows, each by members that did not learn its target."""
        if self.ensemble is None:
            return Predictor.ballots(self, rows, distances, indices)
        outputs = self.ensemble.trend_width or int(self.vote.local_fit.neighbors > 0)
        weights, moves = np.zeros(indices.shape), np.zeros((len(rows), outputs, indices.shape[1]))
        for member, part in self._by_member(positions):
            if member not in self._members:
                self._members[member] = self._with_member(self, member)
            single = self._members[member]
            own = Predictor.ballots(single, rows.take(part), distances[part], indices[part])
            weights[part], moves[part] = own.weights, own.adjustments if own.adjustments.size else 0
            if single.k < self.k:
                weights[part, single.k :] = 0
        return Ballots(self._rules, self._choices(indices), weights, moves)

    def adjustments(self, rows: Features, answers: Answers) -> Floats:
        """The adjustment of each voter of these answers: see `Ballots.adjustments_to`."""
        found = np.zeros((len(rows), self.k))
        if not (self.vote.local_fit.neighbors or self.trend_share):
            return found
        for block in spans(len(rows), _BALLOTS_IN_CACHE // self.depth):
            part, near = rows.take(block), (answers.distances[block], answers.indices[block])
            if answers.indices.shape[1] < self.depth:  # The local fit takes more than the voters.
                near = self.neighbors(part, self.depth)
            found[block] = self.ballots(part, *near).adjustments_to(answers.values[block], self.k)
        return found

    def probabilities(self, answers: Answers) -> Floats:
        """The unweighted shares of the vote, moved toward the prior but never past the largest."""
        if not self.smoothing:
            return answers.shares
        shares = self.unweighted_shares(answers)
        largest = shares.argmax(axis=1) if self.vote.balanced else answers.winners
        winners = np.arange(len(shares)), largest
        mixed = (1 - self.smoothing) * shares + self.smoothing * self.prior
        top = mixed[winners]
        # The margin outlasts rounding, so that even a tied vote has its winner as the argmax.
        np.minimum(mixed, top[:, None] * (1 - 1e-12), out=mixed)
        mixed[winners] = top
        return mixed / mixed.sum(axis=1, keepdims=True)

    def unweighted_shares(self, answers: Answers) -> Floats:
        """The shares without the class weights, which would bias them toward the rare classes."""
        if not self.vote.balanced:
            return answers.shares
        shares = answers.shares / self._class_weights
        return shares / shares.sum(axis=1, keepdims=True)

    def class_margins(self, rows: Features, label: int) -> Floats:
        """The share of other classes' rows that lie beyond each row's third nearest of this class.

        Unlike a distance, that share does not depend on how densely the rows lie.
        """
        inside = self.training.targets == label
        if inside.all() or not inside.any():
            return np.zeros(len(rows))
        count = min(_ROWS_OF_A_MARGIN, int(inside.sum()))
        reach, _ = self.neighbors(rows, count, RowFilter(inside))
        if label not in self._others:
            sample = self.training.features.take(np.flatnonzero(~inside)[:_OTHERS_OF_A_MARGIN])
            self._others[label] = Index(self.distance.transform(sample), self.distance.metric)
        others = self._others[label]
        return 1 - others.count_radius(self.distance.transform(rows), reach[:, -1]) / len(others)

    def answer_margins(self, rows: Features, answers: Answers) -> Floats:
        """How much nearer each row is to its nearest voter than to any class but its answer."""
        others = RowFilter(groups=self.training.targets, excluded=answers.values.astype(np.int64))
        if not len(rows) or not others.fewest_rows(len(self.training)):
            return np.zeros(len(rows))
        with np.errstate(all="ignore"):
            ratios = answers.distances[:, 0] / self.neighbors(rows, 1, others)[0][:, 0]
        return 1 - np.nan_to_num(ratios, nan=1).clip(max=1)

    def signals(self, answers: Answers) -> Floats:
        targets = self.training.targets[answers.indices]
        return signals(answers.values, targets, answers.distances, answers.weights)

    def spreads(self, answers: Answers) -> Floats:
        """How large each row's error tends to be, up to a common factor."""
        if self.spread is None:
            return np.ones(len(answers.values))
        return self.spread.at(self.signals(answers))

    def among(self, voters: Integers) -> Self:
        """The same predictor, with only these of its training rows and an exact search."""
        fewer = replace(self, training=self.training.take(voters), search=None)
        return fewer.with_most_voters(len(voters))

    def with_most_voters(self, count: int) -> Self:
        """The same predictor, asking no more than `count` neighbors."""
        vote, fit, ensemble = self.vote, self.vote.local_fit, self.ensemble
        fit = replace(fit, neighbors=min(fit.neighbors, count))
        vote = replace(vote, k=min(vote.k, count), local_fit=fit)
        if ensemble and count < self.k:
            ensemble = replace(ensemble, mix=replace(ensemble.mix, k=count))
        return replace(self, vote=vote, ensemble=ensemble)

    def held_out(self, voters: Integers, queries: Integers) -> Iterator[tuple[Self, Examples]]:
        """Parts of these training rows, each with a predictor that has only the `voters`, and only
        members that did not learn from that part."""
        voting = self.among(voters)
        for member, part in self._by_member(queries):
            single = self._with_member(voting, member)
            vars(single)["index"] = voting.index
            yield single, self.training.take(queries[part])

    def with_recall(self, recall: float, seed: int) -> Self:
        index = self._new_index(recall, seed)
        index.freeze(self.depth)
        return replace(self, search=index.frozen)

    @cached_property
    def index(self) -> Index:
        """The training rows' vectors. It is built on first use, and never stored."""
        index = self._new_index(self.search and self.search.recall.asked, 0)
        index.restore(self.search)
        return index

    @cached_property
    def prior(self) -> Floats:
        """Each class's share of the training rows."""
        counts = np.bincount(self.training.targets, minlength=len(self.target.classes)) + 1.0
        return counts / counts.sum()

    def _decided(self, rows: Features, answers: Answers) -> Answers:
        """Apply any decision to the vote, and give each answer its share of it."""
        # A threshold is on shares, since the prior in a probability would hide the ties.
        shares, values = self.unweighted_shares(answers), answers.winners
        if (decision := self.decision) and (sought := decision.sought) is not None:
            is_flagged = reaches(
                decision.threshold,
                shares[:, sought],
                lambda tied: self.class_margins(rows.take(tied), sought),
            )
            values = np.where(is_flagged, sought, values)
        elif decision:
            values = (self.probabilities(answers) * decision.costs).argmax(axis=1)
        confidences = shares[np.arange(len(values)), values, None]
        return answers._replace(values=values, confidences=confidences)

    def _choices(self, indices: Integers) -> Array:
        targets = self.training.targets[indices]
        return targets if self.target.classes else targets / self._rules.unit

    def _counted(self, rows: Features, with_shares: bool, listed: int) -> Iterator[Answers]:
        """Search once, and count the votes on all cores, in parts that stay in the cache."""
        k, n_classes = self.k, len(self.target.classes)
        distances, indices = self.neighbors(rows, self.depth)
        if self._ensemble_vote:
            self._ensemble_vote.prepare(indices)  # once, or each thread would do the same voters

        def count(part: slice) -> Answers:
            ballots = self.ballots(rows.take(part), distances[part], indices[part])
            nearest = distances[part, :listed], indices[part, :listed], ballots.weights[:, :listed]
            empty = np.empty((len(ballots.weights), 0))
            if with_shares and n_classes:
                values, shares = ballots.winners_and_shares(k)
            else:
                values, shares = ballots.answers(k), empty
            return Answers(values, values, shares, empty, *nearest)

        width = max(self.depth, n_classes * with_shares // _SHARES_PER_BALLOT)
        parts = spans(len(rows), _BALLOTS_IN_CACHE // width) or [slice(0)]
        return in_threads(count, parts, thread_count(None), indices.size * _SECONDS_PER_BALLOT)

    def _new_index(self, recall: float | None, seed: int) -> Index:
        vectors = self.distance.transform(self.training.features)
        return Index(vectors, self.distance.metric, recall=recall, seed=seed)

    def _by_member(self, positions: Integers) -> Iterator[tuple[int, Integers]]:
        """Each member that may answer some of these training rows, with their places."""
        members = np.full(len(positions), EVERY_MEMBER)
        if self.ensemble:
            is_learned = (positions >= 0) & (positions < len(self.ensemble.left_out))
            members[is_learned] = self.ensemble.left_out[positions[is_learned]]
        for member in np.unique(members).tolist():
            yield member, np.flatnonzero(members == member)

    def _with_member(self, voting: Self, member: int) -> Self:
        ensemble = None if member == NO_MEMBER else self.ensemble
        if ensemble and member != EVERY_MEMBER:
            groups = np.arange(len(self.training))
            rows = TrainingSet.of(self.training, self.target, groups, None, self.vote.balanced)
            ensemble = ensemble.only(member, rows)
        return replace(voting, ensemble=ensemble).with_most_voters(voting.depth)

    @cached_property
    def _members(self) -> dict[int, "Predictor"]:
        """The predictor of each single member, which keeps its outputs for the voters."""
        return {}

    @cached_property
    def _ensemble_vote(self) -> EnsembleVote | None:
        ensemble = self.ensemble
        return EnsembleVote(ensemble, self.training, self._rules.unit) if ensemble else None

    @cached_property
    def _rules(self) -> Rules:
        limits = np.array([self.training.targets.min(), self.training.targets.max()])
        unit = 1.0 if self.target.classes else error_unit(limits)
        return Rules(len(self.target.classes), self.vote.tie_break, limits / unit, unit)

    @cached_property
    def _others(self) -> dict[int, Index]:
        """For a class, a sample of the rows outside it."""
        return {}

    @cached_property
    def _points(self) -> Array:
        return self.distance.coordinates(self.training.features)

    @cached_property
    def _class_weights(self) -> Floats:
        return balancing_weights(self.training.targets, len(self.target.classes))
