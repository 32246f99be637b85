"""The model file: a JSON header and plain arrays, which hold the fields of the model's records.

A field's name is its key in the header. An array is stored under its path, such as `distance/scale`
or `ensemble/trends/0/leaves`. Every release must open every earlier format, so a change to those
names raises FORMAT and adds a step to `_UPGRADES`.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import pairwise
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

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
from vicinal.data.dataset import DateColumn, Examples, Features, Schema
from vicinal.kernels.screen.sketches import sketch_width
from vicinal.learning.distance_tuning import distance_named
from vicinal.learning.distances.base import Distance, has_form
from vicinal.learning.ensemble.members import Ensemble
from vicinal.learning.predictor import Predictor
from vicinal.model.fitted import Fitted
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.groups import Separation
from vicinal.model.split.plan import Provenance
from vicinal.search.storage import frozen_parts, read_frozen

KIND = "model"
FORMAT = 3

Header = Mapping[str, Any]
Arrays = Mapping[str, Array]

_FITTED_KEYS = "schema", "provenance", "tuning", "evaluation", "vote_evaluation", "leaks"
_PREDICTOR_KEYS = "distance", "vote", "decision", "smoothing", "by_class", "spread"

_field_types = cache(get_type_hints)


# Writing


def save_fitted(fitted: Fitted, path: PathLike) -> None:
    predictor, arrays = _predictor_parts(fitted.predictor)
    content = {
        **{key: _stored(getattr(fitted, key), key, arrays) for key in _FITTED_KEYS},
        "as_read": _stored(fitted.as_read, "as_read", arrays) if fitted.unweighted else None,
        **predictor,
        "ensemble": _stored(fitted.predictor.ensemble, "ensemble", arrays),
        "refit": None,
    }
    arrays |= _example_arrays("training", fitted.training) | _example_arrays("test", fitted.test)
    arrays |= {f"calibration/{i}": rows for i, rows in enumerate(fitted.calibration)}
    arrays["trained_groups"] = fitted.trained_groups
    if not fitted.groups_unknown:
        arrays |= in_folder("separation", vars(fitted.separation))
    if refitted := fitted.refitted:  # Its ensemble follows from the tested one.
        content["refit"], learned = _predictor_parts(refitted)
        joined = refitted.training.take(np.arange(len(fitted.training), len(refitted.training)))
        arrays |= in_folder("refit", learned) | _example_arrays("refit", joined)
        arrays["refit/groups"] = fitted.joined_groups
    write_archive(path, Archive(KIND, FORMAT, content, arrays))


def _predictor_parts(predictor: Predictor) -> tuple[Header, dict[str, Array]]:
    search, arrays = frozen_parts(predictor.search)
    content = {key: _stored(getattr(predictor, key), key, arrays) for key in _PREDICTOR_KEYS}
    return content | {"search": search}, arrays


def _stored(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """Return a value as the header holds it, and put the arrays of its records in `arrays`."""
    if isinstance(value, tuple) and any(map(is_dataclass, value[:1])):
        return [_stored(each, f"{path}/{i}", arrays) for i, each in enumerate(value)]
    if not is_dataclass(value):
        return value
    content: dict[str, Any] = {"name": value.name} if isinstance(value, Distance) else {}
    for name in (each.name for each in fields(value)):
        if isinstance(part := getattr(value, name), np.ndarray):
            arrays[f"{path}/{name}"] = part
        else:
            content[name] = _stored(part, f"{path}/{name}", arrays)
    return content


def _example_arrays(part: str, examples: Examples) -> dict[str, Array]:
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
    records, refitted = _read_fields(Fitted, _FITTED_KEYS, content, arrays), None
    schema, training = records["schema"], _read_examples("training", arrays, records["schema"])
    ensemble = _restored(Ensemble | None, content["ensemble"], "ensemble", arrays)
    if ensemble and not ensemble.is_sound(schema, training.features):
        raise ValueError("the ensemble does not fit its rows")
    if content["refit"] is not None:
        rows = training.followed_by(_read_examples("refit", arrays, schema))
        learned = out_of_folder("refit", arrays)
        later = ensemble and ensemble.with_times_of(rows.features)
        refitted = _read_predictor(content["refit"], learned, schema, rows, later)
    if stored := out_of_folder("separation", arrays):
        separation, groups_unknown = Separation(**stored), False
    else:
        separation, groups_unknown = _inferred_separation(training, records["provenance"])
    return Fitted(
        **records,
        as_read=_restored(Schema | None, content["as_read"], "as_read", arrays) or schema,
        predictor=_read_predictor(content, arrays, schema, training, ensemble),
        test=_read_examples("test", arrays, schema),
        calibration=tuple(rows for _, rows in sorted(out_of_folder("calibration", arrays).items())),
        trained_groups=arrays["trained_groups"],
        separation=separation,
        refitted=refitted,
        groups_unknown=groups_unknown,
        joined_groups=arrays["refit/groups"] if refitted else np.empty(0, np.int64),
    )


def _read_predictor(
    content: Header, arrays: Arrays, schema: Schema, rows: Examples, ensemble: Ensemble | None
) -> Predictor:
    records = _read_fields(Predictor, _PREDICTOR_KEYS, content, arrays)
    search = read_frozen(content["search"], arrays)
    predictor = Predictor(rows, target=schema.target, search=search, ensemble=ensemble, **records)
    if not _predictor_fits(predictor, schema):
        raise ValueError("the predictor does not fit its rows")
    return predictor


def _read_examples(part: str, arrays: Arrays, schema: Schema) -> Examples:
    features = Features(
        arrays[f"{part}/numbers"],
        arrays[f"{part}/categories"],
        _read_texts(f"{part}/text", arrays),
        arrays[f"{part}/embedded"],
    )
    files = _read_texts(f"{part}/file", arrays)
    targets, lines = arrays[f"{part}/targets"], arrays[f"{part}/lines"]
    examples = Examples(features, targets, lines, files if files.size else None)
    if not _examples_fit(examples, schema, lowest_class=-1 if part == "test" else 0):
        raise ValueError("the rows do not fit the schema")
    return examples


def _read_texts(name: str, arrays: Arrays) -> Array:
    encoded, lengths = arrays[f"{name}_bytes"], arrays[f"{name}_lengths"]
    content, ends = encoded.tobytes(), [0, *np.cumsum(lengths).tolist()]
    if (lengths < 0).any() or ends[-1] != len(content):
        raise ValueError("the texts' lengths do not add up")
    texts = [content[start:end].decode() for start, end in pairwise(ends)]
    return np.array(texts, object).reshape(lengths.shape)


def _read_fields(kind: Any, keys: Iterable[str], content: Header, arrays: Arrays) -> dict[str, Any]:
    return {key: _restored(_field_types(kind)[key], content[key], key, arrays) for key in keys}


def _restored(hint: Any, stored: Any, path: str, arrays: Arrays) -> Any:
    """Undo `_stored` and JSON for a field with this annotation, and refuse any other type."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        for alternative in parts:
            with suppress(TypeError):
                return _restored(alternative, stored, path, arrays)
    elif origin is tuple and isinstance(stored, list):
        if {*map(type, stored)} <= {parts[0]}:  # Spares a call for each term of a vocabulary.
            return tuple(stored)
        return tuple(_restored(parts[0], x, f"{path}/{i}", arrays) for i, x in enumerate(stored))
    elif origin is dict and isinstance(stored, dict):
        return {key: _restored(parts[1], each, path, arrays) for key, each in stored.items()}
    elif is_dataclass(hint) and isinstance(stored, dict):
        return _restored_record(hint, dict(stored), path, arrays)
    elif origin is Literal:
        if stored in parts:
            return stored
    elif isinstance(stored, hint | int if hint in (float, bool) else hint):
        return stored
    raise TypeError(f"{path} has the wrong type")


def _restored_record(kind: Any, stored: dict[str, Any], path: str, arrays: Arrays) -> Any:
    kind = distance_named(stored.pop("name")) if kind is Distance else kind
    hints = _field_types(kind)
    values = {key: arrays[f"{path}/{key}"] for key in hints if f"{path}/{key}" in arrays}
    values |= {key: _restored(hints[key], stored[key], f"{path}/{key}", arrays) for key in stored}
    record = kind(**values)
    if any(isinstance(each, np.ndarray) for key, each in vars(record).items() if key not in values):
        raise ValueError("an array is missing, and has been given its default")
    return record


# Checking what the zip's checksums cannot: that the parts of an edited file fit together


def _is_consistent(fitted: Fitted) -> bool:
    return (
        _schema_is_sound(fitted.schema)
        and _schema_is_sound(fitted.as_read)
        and has_form(fitted.tuning.usual, float, 2 * fitted.predictor.distance.takes_wide_rows, 2)
        and all(rows.ndim == 1 and len(fitted.test.lines[rows]) for rows in fitted.calibration)
        and 0 < fitted.evaluation.guarantee.confidence < 1
        and fitted.trained_groups.dtype == np.int64
        and _separation_fits(fitted.separation, len(fitted.training))
        and all(map(str, (fitted.evaluation, fitted.vote_evaluation)))
        and fitted.joined_groups.shape == (len(fitted.saved.training) - len(fitted.training),)
        and all(each.rows > 0 <= each.offset for each in fitted.provenance.additions)
        and fitted.provenance.added_rows <= len(fitted.joined_groups)
    )


def _schema_is_sound(schema: Schema) -> bool:
    return (
        all(map(_date_is_sound, schema.dates))
        and all(each.width > 0 for each in schema.vectors)
        and (not schema.pictures or schema.is_multidimensional)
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
        targets_fit = has_form(targets, float, n)
    else:
        in_range = targets.min() >= lowest_class and targets.max() < len(schema.target.classes)
        targets_fit = has_form(targets, np.int64, n) and in_range
    return bool(
        targets_fit
        and examples.lines.shape == (n,)
        and features.numbers.shape == (n, schema.n_numbers)
        and features.numbers.dtype in (np.uint8, np.float32, np.float64)
        and has_form(features.categories, np.int32, n, len(schema.categories))
        and features.texts.shape == (n, len(schema.texts))
        and has_form(features.embedded, np.float32, n, schema.n_embedded)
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


def _predictor_fits(predictor: Predictor, schema: Schema) -> bool:
    vote, n_rows = predictor.vote, len(predictor.training)
    return (
        predictor.distance.is_sound(schema)
        and vote.is_sound()
        and vote.k <= predictor.k <= n_rows
        and vote.local_fit.neighbors <= (n_rows if predictor.distance.width else 0)
        and _search_fits(predictor, schema)
        and (predictor.decision is None or predictor.decision.is_sound(len(schema.target.classes)))
        and 0 <= predictor.smoothing < 1
        and (predictor.spread is None or predictor.spread.is_sound())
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
    content, arrays = {**archive.content, "smoothing": 0.0, "by_class": False}, archive.arrays
    content["distance"], learned = _format_2_distance(content, arrays)
    vote = dict(content["vote"])
    fit = {key: vote.pop(key) for key in ("ridge", "blend")} | {"neighbors": vote.pop("plane_rows")}
    content["vote"] = vote | {"local_fit": fit}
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
    absent = "as_read", "refit", "ensemble", "decision", "spread", "vote_evaluation"
    return Archive(archive.kind, 3, content | dict.fromkeys(absent), {**arrays, **learned})


def _format_2_distance(content: Header, arrays: Arrays) -> tuple[Header, Arrays]:
    """It was an `encoding`, which after a `subspace` only filled the missing cells."""
    settings, learned = dict(content["encoding"]), out_of_folder("encoding", arrays)
    learned |= {"instants": np.empty(0, np.int32), "limits": np.empty((0, 2))}
    learned["vocabulary/idf"] = learned.pop("rarity")
    settings["name"] = settings.pop("scaling")
    settings["coded_classes"] = len(content["schema"]["target"]["classes"])
    if content["subspace"] is not None:
        settings = {"name": "subspace", **content["subspace"]}
        learned |= out_of_folder("subspace", arrays) | {"matrix": arrays["subspace/mix"]}
    settings |= {"metric": content["metric"], "vocabulary": {"terms": content["terms"]}}
    return settings, in_folder("distance", learned)


_UPGRADES = _from_format_1, _from_format_2
