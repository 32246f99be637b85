"""The frozen ensemble, what it makes of a row, and its stored form."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from vicinal.base.archive import in_folder, out_of_folder
from vicinal.base.arrays import Array, Floats, Singles
from vicinal.base.cores import thread_count
from vicinal.base.threads import run, spans
from vicinal.data.dataset import Features, Schema
from vicinal.learning.distance import Arrays, Distance, Header
from vicinal.learning.distances.choice import read_distance
from vicinal.learning.ensemble.encoders import encode
from vicinal.learning.ensemble.network import Inputs, Network
from vicinal.learning.ensemble.trend import Trend
from vicinal.learning.training_set import TrainingSet

NO_MEMBER, EVERY_MEMBER = -1, -2
POWERS = (8, 64)

_ROWS_PER_BLOCK = 512
_SECONDS_PER_ROW = 1e-5


@dataclass(frozen=True)
class Mix:
    """How much each part of an ensemble counts among the `k` nearest rows.

    The neural distances give the share `neural` of each weight, in proportion to
    `(distance + offset) ** -power`, and the plain vote gives the rest. A voter's target moves by
    `blend` times the local linear fit's rise from it to the query, by `move` times the trend's
    rise, and by `pull` times its gap to the trend at the query.
    The fields' names are keys of the model file.
    """

    k: int
    neural: float
    power: int
    offset: float
    blend: float = 0.0
    move: float = 0.0
    pull: float = 0.0

    @property
    def trend_share(self) -> float:
        """How much of a change in the trend at the query reaches the answer."""
        return round(self.move + self.pull, 6)


class Placement(NamedTuple):
    """For some rows, the vector that each network gives, and the mean of the trends."""

    vectors: Singles
    trend: Floats


@dataclass(frozen=True)
class Ensemble:
    """Networks and trends that read the `encoder`'s vectors. Either list may be empty.

    Member i is the i-th of each. `left_out` names, for each training row, the member that did not
    learn from it, or else `NO_MEMBER` or `EVERY_MEMBER`. Classes past the first `n_classes` were
    added later.
    """

    encoder: Distance
    inputs: Inputs
    networks: tuple[Network, ...]
    trends: tuple[Trend, ...]
    mix: Mix
    left_out: Array
    n_classes: int

    def place(self, rows: Features, unit: float) -> Placement:
        """A trend's values are in `unit`."""
        placed = self.empty_placement(len(rows))

        def fill(block: slice) -> None:
            encoded = encode(self.encoder, rows.take(block))
            inputs = self.inputs.at(encoded)
            for member, network in enumerate(self.networks):
                placed.vectors[block, member] = network.at(inputs)
            for trend in self.trends:
                placed.trend[block] += trend.at(encoded, unit) / len(self.trends)

        blocks = spans(len(rows), _ROWS_PER_BLOCK)
        run(
            fill, blocks, thread_count(None) if len(blocks) > 1 else 1, len(rows) * _SECONDS_PER_ROW
        )
        return placed

    def empty_placement(self, count: int) -> Placement:
        width = self.networks[0].width if self.networks else 0
        vectors = np.zeros((count, len(self.networks), width), np.float32)
        return Placement(vectors, np.zeros((count, self.trends[0].outputs if self.trends else 0)))

    def only(self, member: int, training: TrainingSet) -> Self:
        """One member, which is fit to answer the training rows that it left out."""
        known = np.ones(len(training), bool)
        known[: len(self.left_out)] = self.left_out != member
        return replace(
            self,
            encoder=self.encoder.for_fold(training, known),
            networks=self.networks[member : member + 1],
            trends=self.trends[member : member + 1],
        )

    def with_times_of(self, rows: Features) -> Self:
        """The same ensemble, for voters that more rows have joined."""
        return replace(self, encoder=self.encoder.with_times_of(rows))

    def without_columns(self, schema: Schema, names: Collection[str]) -> Self:
        return replace(self, encoder=self.encoder.without_columns(schema, names))

    def to_arrays(self) -> tuple[Header, Arrays]:
        """Its part of the model file's header, and its arrays."""
        encoder, learned = self.encoder.to_arrays()
        arrays = {**learned, **in_folder("inputs", vars(self.inputs)), "left_out": self.left_out}
        for i, network in enumerate(self.networks):
            arrays |= in_folder(f"networks/{i}", vars(network))
        trends = []
        for i, trend in enumerate(self.trends):
            parts = {k: each for k, each in vars(trend).items() if isinstance(each, np.ndarray)}
            trends.append({k: each for k, each in vars(trend).items() if k not in parts})
            arrays |= in_folder(f"trends/{i}", parts)
        members = {"networks": len(self.networks), "trends": trends, "classes": self.n_classes}
        return {**encoder, **members, "mix": asdict(self.mix)}, arrays

    @classmethod
    def from_arrays(cls, content: Header, arrays: Arrays, schema: Schema, rows: Features) -> Self:
        """Undo `to_arrays`. Raise ValueError if it does not fit the schema or the training rows."""

        def parts(folder: str) -> dict[str, Any]:
            return out_of_folder(folder, arrays)

        ensemble = cls(
            read_distance(content, arrays, schema),
            Inputs(**parts("inputs")),
            tuple(Network(**parts(f"networks/{i}")) for i in range(content["networks"])),
            tuple(Trend(**own, **parts(f"trends/{i}")) for i, own in enumerate(content["trends"])),
            Mix(**content["mix"]),
            arrays["left_out"],
            content["classes"],
        )
        width = encode(ensemble.encoder, rows.take(slice(1))).shape[1]
        if not (ensemble.left_out.shape == (len(rows),) and ensemble._is_sound(width, schema)):
            raise ValueError("the ensemble does not fit its rows")
        return ensemble

    def _is_sound(self, width: int, schema: Schema) -> bool:
        mix, networks, trends, classes = self.mix, self.networks, self.trends, schema.target.classes
        return bool(
            self.inputs.is_sound(width)
            and all(each.is_sound(len(self.inputs.columns)) for each in networks)
            and all(each.is_sound(width) for each in trends)
            and len({each.width for each in networks}) == bool(mix.neural)
            and len({(each.link, each.outputs) for each in trends}) == bool(mix.trend_share)
            and all((each.link in ("logit", "softmax")) == bool(classes) for each in trends)
            and all(each.outputs == max(1, self.n_classes) for each in trends)
            and self.n_classes in range(bool(classes), len(classes) + 1)
            and isinstance(mix.k, int)
            and isinstance(mix.power, int)
            and mix.power in POWERS
            and 0 < mix.offset < np.inf
            and all(0 <= each <= 1 for each in (mix.neural, mix.blend, mix.move, mix.pull))
            and self.left_out.dtype == np.int8
            and (self.left_out >= EVERY_MEMBER).all()
            and (self.left_out < max(len(networks), len(trends))).all()
        )
