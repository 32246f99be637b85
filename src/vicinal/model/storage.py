"""The model file. docs/model-file.md specifies it.

The field names of the stored records are the format's keys. Every release must open every
earlier format, so a change to them raises FORMAT and adds a step to `_UPGRADES`.
"""

from dataclasses import asdict, is_dataclass
from itertools import pairwise
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from vicinal.base.archive import (
    Archive,
    damaged,
    in_folder,
    out_of_folder,
    read_archive,
    write_archive,
)
from vicinal.base.arrays import Array
from vicinal.base.files import PathLike
from vicinal.data.columns.dates import PARTS
from vicinal.data.dataset import DateColumn, Examples, Features, NumberColumn, Schema, Target, Task
from vicinal.kernels.screen.sketches import sketch_width
from vicinal.learning.decision import NEVER, Decision
from vicinal.learning.distance import Arrays, Header
from vicinal.learning.distances.choice import read_distance
from vicinal.learning.ensemble.members import Ensemble
from vicinal.learning.error_spread import KNOTS, SIGNALS, Spread
from vicinal.learning.predictor import Predictor
from vicinal.learning.tuning import Tuning
from vicinal.learning.vote_tuning import FALLOFFS, Vote
from vicinal.learning.votes import TIE_BREAKS
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Evaluation
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.groups import Separation
from vicinal.model.split.leaks import Leak, leak_caveats
from vicinal.model.split.plan import Provenance
from vicinal.search.storage import frozen_parts, read_frozen

KIND = "model"
FORMAT = 3

Record = TypeVar("Record")


# Writing


def save_fitted(fitted: Fitted, path: PathLike) -> None:
    predictor, learned = _predictor_parts(fitted.predictor, fitted.tuning)
    content: dict[str, Any] = {
        "schema": asdict(fitted.schema),
        "as_read": asdict(fitted.as_read) if fitted.unweighted else None,
        "provenance": asdict(fitted.provenance),
        **predictor,
        "evaluation": asdict(fitted.evaluation),
        "vote_evaluation": fitted.vote_evaluation and asdict(fitted.vote_evaluation),
        "leaks": [asdict(leak) for leak in fitted.leaks],
        "refit": None,
        "ensemble": None,
    }
    arrays = {
        **_example_arrays("training", fitted.training),
        **_example_arrays("test", fitted.test),
        **learned,
        **{f"calibration/{i}": rows for i, rows in enumerate(fitted.calibration)},
        "trained_groups": fitted.trained_groups,
    }
    if ensemble := fitted.predictor.ensemble:  # A refitted predictor's follows from it.
        content["ensemble"], members = ensemble.to_arrays()
        arrays |= in_folder("ensemble", members)
    if not fitted.groups_unknown:
        arrays |= in_folder("separation", vars(fitted.separation))
    if refitted := fitted.refitted:
        content["refit"], learned = _predictor_parts(refitted, fitted.tuning)
        joined = refitted.training.take(np.arange(len(fitted.training), len(refitted.training)))
        arrays |= {**in_folder("refit", learned), **_example_arrays("refit", joined)}
        arrays["refit/groups"] = fitted.joined_groups
    write_archive(path, Archive(KIND, FORMAT, content, arrays))


def _predictor_parts(predictor: Predictor, tuning: Tuning) -> tuple[Header, Arrays]:
    distance, learned = predictor.distance.to_arrays()
    search, cells = frozen_parts(predictor.search)
    content = {
        **distance,
        "search": search,
        "vote": asdict(predictor.vote),
        "decision": predictor.decision and asdict(predictor.decision),
        "uncertainty": {"smoothing": predictor.smoothing, "by_class": predictor.by_class},
        "tuning": {"queries": tuning.queries},
    }
    spread = in_folder("spread", vars(predictor.spread)) if predictor.spread else {}
    losses = {"tuning/losses": tuning.losses, "tuning/usual": tuning.usual}
    return content, {**learned, **cells, **spread, **losses}


def _example_arrays(part: str, examples: Examples) -> Arrays:
    files = np.empty(0, object) if examples.files is None else examples.files
    return {
        f"{part}/numbers": examples.features.numbers,
        f"{part}/categories": examples.features.categories,
        **_text_arrays(f"{part}/text", examples.features.texts),
        f"{part}/embedded": examples.features.embedded,
        f"{part}/targets": examples.targets,
        f"{part}/lines": examples.lines,
        **_text_arrays(f"{part}/file", files),
    }


def _text_arrays(name: str, texts: Array) -> Arrays:
    encoded = [text.encode(errors="replace") for text in texts.ravel()]
    lengths = np.array([len(text) for text in encoded], np.int64)
    return {
        f"{name}_bytes": np.frombuffer(b"".join(encoded), np.uint8),
        f"{name}_lengths": lengths.reshape(texts.shape),
    }


# Reading


def load_fitted(path: PathLike) -> Fitted:
    archive = read_archive(path, KIND, FORMAT)
    try:
        for upgrade in _UPGRADES[archive.format - 1 :]:
            archive = upgrade(archive)
        fitted = _read_fitted(archive.content, archive.arrays)
        if not _is_consistent(fitted):
            raise ValueError("the parts do not fit together")
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(path, KIND) from error
    return fitted


def _read_fitted(content: Header, arrays: Arrays) -> Fitted:
    schema, origin = _record(Schema, content["schema"]), _record(Provenance, content["provenance"])
    training, ensemble, refitted = _read_examples("training", arrays), None, None
    if not _examples_fit(training, schema, lowest_class=0):
        raise ValueError("the training rows do not fit the schema")
    if content["ensemble"] is not None:
        members = out_of_folder("ensemble", arrays)
        ensemble = Ensemble.from_arrays(content["ensemble"], members, schema, training.features)
    if content["refit"] is not None:
        rows = training.followed_by(_read_examples("refit", arrays))
        learned = out_of_folder("refit", arrays)
        later = ensemble and ensemble.with_times_of(rows.features)
        refitted, _ = _read_predictor(content["refit"], learned, schema, rows, later)
    if stored := out_of_folder("separation", arrays):
        separation, groups_unknown = Separation(**stored), False
    else:
        separation, groups_unknown = _inferred_separation(training, origin)
    return Fitted(
        schema,
        _record(Schema, content["as_read"]) if content.get("as_read") else schema,
        *_read_predictor(content, arrays, schema, training, ensemble),
        origin,
        _read_examples("test", arrays),
        _record(Evaluation, content["evaluation"]),
        tuple(arrays[name] for name in sorted(arrays) if name.startswith("calibration/")),
        arrays["trained_groups"],
        tuple(_record(Leak, each) for each in content["leaks"]),
        separation,
        refitted,
        groups_unknown,
        _optional_record(Evaluation, content["vote_evaluation"]),
        arrays["refit/groups"] if refitted else np.empty(0, np.int64),
    )


def _read_predictor(
    content: Header, arrays: Arrays, schema: Schema, training: Examples, ensemble: Ensemble | None
) -> tuple[Predictor, Tuning]:
    """Raise ValueError if the parts do not fit together."""
    spread = out_of_folder("spread", arrays)
    predictor = Predictor(
        training,
        read_distance(content, arrays, schema),
        Vote(**content["vote"]),
        schema.target,
        read_frozen(content["search"], arrays),
        content["uncertainty"]["smoothing"],
        content["uncertainty"]["by_class"],
        Spread(**spread) if spread else None,
        _optional_record(Decision, content["decision"]),
        ensemble,
    )
    tuning = Tuning(content["tuning"]["queries"], arrays["tuning/losses"], arrays["tuning/usual"])
    if not (
        tuning.usual.shape == (2 if predictor.distance.takes_wide_rows else 0, 2)
        and np.isfinite(tuning.usual).all()
        and _search_fits(predictor, schema)
        and _vote_fits(predictor)
        and (predictor.decision is None or _decision_fits(predictor.decision, schema.target))
        and 0 <= predictor.smoothing < 1
        and isinstance(predictor.by_class, bool)
        and (predictor.spread is None or _spread_is_sound(predictor.spread))
    ):
        raise ValueError("the predictor does not fit its rows")
    return predictor, tuning


def _read_examples(part: str, arrays: Arrays) -> Examples:
    features = Features(
        arrays[f"{part}/numbers"],
        arrays[f"{part}/categories"],
        _read_texts(f"{part}/text", arrays),
        arrays[f"{part}/embedded"],
    )
    files = _read_texts(f"{part}/file", arrays)
    targets, lines = arrays[f"{part}/targets"], arrays[f"{part}/lines"]
    return Examples(features, targets, lines, files if files.size else None)


def _read_texts(name: str, arrays: Arrays) -> Array:
    encoded, lengths = arrays[f"{name}_bytes"], arrays[f"{name}_lengths"]
    content, ends = encoded.tobytes(), [0, *np.cumsum(lengths).tolist()]
    if (lengths < 0).any() or ends[-1] != len(content):
        raise ValueError("the texts' lengths do not add up")
    texts = [content[start:end].decode() for start, end in pairwise(ends)]
    return np.array(texts, object).reshape(lengths.shape)


def _record(kind: type[Record], stored: Header) -> Record:
    """Undo `asdict` and JSON: lists become tuples, and the annotations name the nested records."""
    values = {key: tuple(each) if isinstance(each, list) else each for key, each in stored.items()}
    for name, hint in get_type_hints(kind).items():
        nested: Any = next(filter(is_dataclass, (hint, *get_args(hint))), None)
        if nested and get_origin(hint) is tuple:
            values[name] = tuple(_record(nested, each) for each in stored[name])
        elif nested and (stored[name] is not None or nested is hint):
            values[name] = _record(nested, stored[name])
    return kind(**values)


def _optional_record(kind: type[Record], stored: Header | None) -> Record | None:
    return None if stored is None else _record(kind, stored)


# Checking what the zip's checksums cannot: that the parts of an edited file fit together


def _is_consistent(fitted: Fitted) -> bool:
    return (
        _schema_is_sound(fitted.schema)
        and _schema_is_sound(fitted.as_read)
        and _examples_fit(fitted.saved.training, fitted.schema, lowest_class=0)
        and _examples_fit(fitted.test, fitted.schema, lowest_class=-1)
        and all(rows.ndim == 1 and len(fitted.test.lines[rows]) for rows in fitted.calibration)
        and 0 < fitted.evaluation.guarantee.confidence < 1
        and fitted.trained_groups.dtype == np.int64
        and isinstance(fitted.provenance.last_training_time, float | None)
        and _separation_fits(fitted.separation, len(fitted.training))
        and all([*leak_caveats(fitted.leaks), *map(str, fitted.provenance.links)])
        and all(map(str, (fitted.evaluation, fitted.vote_evaluation)))
        and fitted.joined_groups.shape == (len(fitted.saved.training) - len(fitted.training),)
        and all(each.rows > 0 <= each.offset for each in fitted.provenance.additions)
        and fitted.provenance.added_rows <= len(fitted.joined_groups)
    )


def _schema_is_sound(schema: Schema) -> bool:
    texts = [*schema.names, *(level for each in schema.categories for level in each.levels)]
    texts += [*schema.groups, *(each.name for each in schema.dates), schema.time or ""]
    texts += [schema.file_format.encoding or "", schema.embedder.prompt if schema.embedder else ""]
    read_as_numbers: list[Target | NumberColumn] = [schema.target, *schema.numbers]
    for column in read_as_numbers:
        texts += [column.unit, column.decimal, column.thousands, *column.missing]
    return (
        schema.target.task in get_args(Task)
        and all(isinstance(text, str) for text in texts)
        and all(map(_date_is_sound, schema.dates))
        and all(isinstance(each.width, int) and each.width > 0 for each in schema.vectors)
        and all(isinstance(each.last_year, int) for each in schema.dates)
        and (schema.white is None or 0 < abs(schema.white) < np.inf)
        and len(schema.used) == len(schema.columns)
    )


def _date_is_sound(column: DateColumn) -> bool:
    starts_with_instant = column.parts[:1] in ((), PARTS[:1])
    return (
        starts_with_instant and {*column.parts} <= {*PARTS} and column.order in ("", "dmy", "mdy")
    )


def _examples_fit(examples: Examples, schema: Schema, lowest_class: int) -> bool:
    features, targets, n = examples.features, examples.targets, len(examples)
    if schema.target.task == "regression":
        targets_fit = targets.dtype == np.float64 and np.isfinite(targets).all()
    else:
        in_range = targets.min() >= lowest_class and targets.max() < len(schema.target.classes)
        targets_fit = targets.dtype == np.int64 and in_range
    return bool(
        targets_fit
        and targets.shape == examples.lines.shape == (n,)
        and features.numbers.shape == (n, schema.n_numbers)
        and features.numbers.dtype in (np.uint8, np.float32, np.float64)
        and features.categories.shape == (n, len(schema.categories))
        and features.categories.dtype == np.int32
        and features.texts.shape == (n, len(schema.texts))
        and features.embedded.shape == (n, schema.n_embedded)
        and features.embedded.dtype == np.float32
        and np.isfinite(features.embedded).all()
        and (examples.files is None or examples.files.shape == (n,))
    )


def _separation_fits(separation: Separation, n_rows: int) -> bool:
    shapes = {each.shape for each in vars(separation).values() if each is not None}
    times = separation.times
    return shapes == {(n_rows,)} and (times is None or bool(np.isfinite(times).all()))


def _search_fits(predictor: Predictor, schema: Schema) -> bool:
    search, distance = predictor.search, predictor.distance
    if search is None or search.centroids is None:
        return True
    embedded = schema.n_embedded * distance.uses_texts
    is_dense = bool(embedded or not distance.uses_texts)
    return is_dense and len(search.centroids.center) == sketch_width(distance.width + embedded)


def _vote_fits(predictor: Predictor) -> bool:
    vote, n_rows = predictor.vote, len(predictor.training)
    return (
        all(isinstance(each, int) for each in (vote.k, vote.power, vote.plane_rows))
        and 1 <= vote.k <= predictor.k <= n_rows
        and vote.power in dict(FALLOFFS)
        and vote.tie_break in TIE_BREAKS
        and 0 <= vote.plane_rows <= (n_rows if predictor.distance.width else 0)
        and all(
            0 <= each < np.inf for each in (vote.offset, vote.ridge, vote.blend, vote.log_offset)
        )
    )


def _decision_fits(decision: Decision, target: Target) -> bool:
    sought, costs, count = decision.sought, decision.costs, len(target.classes)
    if sought is None:
        return 0 < len(costs) == count and all(0 <= each < np.inf for each in costs)
    is_class = isinstance(sought, int) and 0 <= sought < count
    return is_class and 0 <= decision.threshold <= NEVER and decision.candidates >= 1


def _spread_is_sound(spread: Spread) -> bool:
    return bool(
        all(each.dtype == np.float64 and np.isfinite(each).all() for each in vars(spread).values())
        and spread.knots.shape == spread.heights.shape == (SIGNALS, KNOTS)
        and spread.floors.ndim == spread.ceilings.ndim == 1
        and (np.diff(spread.knots) >= 0).all()
        and (spread.heights > 0).all()
    )


# Earlier formats, which are brought to the current one a step at a time


def _inferred_separation(training: Examples, origin: Provenance) -> tuple[Separation, bool]:
    """Keep duplicates apart, and say whether the split also had groups or times, which are lost.

    Format 1 stored no separation, so neither does a later file of a model first saved in it.
    """
    lost = origin.group is not None or origin.time is not None or origin.order == "ordered"
    if origin.coarse:
        return Separation(np.arange(len(training), dtype=np.uint64)), lost
    return Separation(fingerprints(training.features)), lost


def _from_format_1(archive: Archive) -> Archive:
    """Format 1 had no pictures, pretrained embeddings, subspace or approximate search."""
    schema = {**archive.content["schema"], "pictures": False, "embedder": None}
    arrays = {**archive.arrays, "tuning/usual": np.empty((0, 2))}
    for part in ("training", "test"):
        arrays[f"{part}/embedded"] = np.empty((len(arrays[f"{part}/numbers"]), 0), np.float32)
        arrays[f"{part}/file_bytes"] = np.empty(0, np.uint8)
        arrays[f"{part}/file_lengths"] = np.empty(0, np.int64)
    content = {**archive.content, "schema": schema, "subspace": None, "search": None}
    return Archive(archive.kind, 2, content, arrays)


def _from_format_2(archive: Archive) -> Archive:
    """Format 2 had no links, refit, ensemble, decision, scores, smoothing or limits on times. It
    kept a leak under a warning, and had one decimal mark."""
    content = {**archive.content, "uncertainty": {"smoothing": 0.0, "by_class": False}}
    arrays = {**archive.arrays, "encoding/instants": np.empty(0, np.int32)}
    arrays["encoding/limits"] = np.empty((0, 2))
    schema = dict(content["schema"])
    decimal = schema.pop("decimal") or ""
    marks = {"decimal": decimal, "thousands": {".": ",", ",": "."}.get(decimal, "")}
    numbers = [each | marks for each in schema["numbers"]]
    content["schema"] = schema | {
        "numbers": numbers,
        "target": schema["target"] | marks,
        "vectors": [],
    }
    evaluation = content["evaluation"]
    ignored = len(evaluation["guarantee"]["warnings"]) > len(content["leaks"])
    new = {"links": [], "additions": [], "ignored_dependence": ignored}
    content["provenance"] = content["provenance"] | new
    content["evaluation"] = evaluation | {"known_rows": None, "recall": None, "checks": []}
    content |= {"refit": None, "ensemble": None, "decision": None, "vote_evaluation": None}
    return Archive(archive.kind, 3, content, arrays)


_UPGRADES = _from_format_1, _from_format_2
