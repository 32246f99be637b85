"""The model file. docs/model-file.md specifies it.

The field names of the stored records are the format's keys. Every release must open every
earlier format, so a change to them raises FORMAT and adds a step to `upgrades`.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from vicinal.base.archive import Archive, damaged, read_archive, write_archive
from vicinal.base.files import PathLike
from vicinal.data.dataset import Examples, Schema
from vicinal.model.fitted import Fitted, Provenance
from vicinal.model.guarantee.records import ClassScore, Evaluation, Guarantee, Score
from vicinal.model.leaks import Leak, leak_caveats
from vicinal.model.predictor import Predictor
from vicinal.model.split.dependence import Link
from vicinal.model.split.groups import Separation
from vicinal.model.storage.predictor import predictor_parts, read_predictor
from vicinal.model.storage.rows import (
    Arrays,
    example_arrays,
    examples_fit,
    read_examples,
    read_schema,
    schema_is_sound,
    tupled,
)
from vicinal.model.storage.upgrades import upgraded

KIND = "model"
FORMAT = 3


def save_fitted(fitted: Fitted, path: PathLike) -> None:
    predictor, learned = predictor_parts(fitted.predictor, fitted.tuning)
    content: dict[str, Any] = {
        "schema": asdict(fitted.schema),
        "as_read": asdict(fitted.as_read) if fitted.unweighted else None,
        "provenance": asdict(fitted.provenance),
        **predictor,
        "evaluation": asdict(fitted.evaluation),
        "leaks": [asdict(leak) for leak in fitted.leaks],
        "refit": None,
    }
    arrays = {
        **example_arrays("training", fitted.training),
        **example_arrays("test", fitted.test),
        **learned,
        **{f"calibration/{i}": rows for i, rows in enumerate(fitted.calibration)},
        "trained_groups": fitted.trained_groups,
    }
    if separation := fitted.separation:
        arrays |= {f"separation/{k}": v for k, v in vars(separation).items() if v is not None}
    if refitted := fitted.refitted:
        content["refit"], learned = predictor_parts(refitted, fitted.tuning)
        joined = refitted.training.take(np.arange(len(fitted.training), len(refitted.training)))
        arrays |= {f"refit/{name}": each for name, each in learned.items()}
        arrays |= example_arrays("refit", joined)
    write_archive(path, Archive(KIND, FORMAT, content, arrays))


def load_fitted(path: PathLike) -> Fitted:
    archive = read_archive(path, KIND, FORMAT)
    try:
        archive = upgraded(archive)
        fitted = _fitted(archive.content, archive.arrays)
        sound = _is_consistent(fitted)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(path, KIND) from error
    if not sound:
        raise damaged(path, KIND)
    return fitted


def _fitted(content: Mapping[str, Any], arrays: Arrays) -> Fitted:
    schema, groups = read_schema(content["schema"]), arrays.get("separation/groups")
    training, origin = read_examples("training", arrays), content["provenance"]
    times, certain = arrays.get("separation/times"), arrays.get("separation/certain")
    return Fitted(
        schema,
        read_schema(content["as_read"]) if content.get("as_read") else schema,
        *read_predictor(content, arrays, schema, training),
        Provenance(**origin | {"links": tuple(Link(**tupled(each)) for each in origin["links"])}),
        read_examples("test", arrays),
        _evaluation(content["evaluation"]),
        tuple(arrays[name] for name in sorted(arrays) if name.startswith("calibration/")),
        arrays["trained_groups"],
        tuple(Leak(**tupled(each)) for each in content["leaks"]),
        None if groups is None else Separation(groups, times, certain),
        content["refit"] and _refitted(content["refit"], arrays, schema, training),
    )


def _refitted(
    content: Mapping[str, Any], arrays: Arrays, schema: Schema, training: Examples
) -> Predictor:
    own = {
        name.removeprefix("refit/"): arrays[name] for name in arrays if name.startswith("refit/")
    }
    return read_predictor(
        content, own, schema, training.followed_by(read_examples("refit", arrays))
    )[0]


def _evaluation(record: Mapping[str, Any]) -> Evaluation:
    fields = tupled(record)
    fields["all_rows"] = Score(**record["all_rows"])
    fields |= {key: record[key] and Score(**record[key]) for key in ("fresh_rows", "known_rows")}
    fields["guarantee"] = Guarantee(**tupled(record["guarantee"]))
    fields["classes"] = tuple(ClassScore(**each) for each in record["classes"])
    return Evaluation(**fields)


def _separates(separation: Separation, n_rows: int) -> bool:
    times = separation.times
    return all(each is None or each.shape == (n_rows,) for each in vars(separation).values()) and (
        times is None or bool(np.isfinite(times).all())
    )


def _is_consistent(fitted: Fitted) -> bool:
    """Check what the zip's checksums cannot: that the parts of an edited file fit together."""
    return (
        schema_is_sound(fitted.schema)
        and schema_is_sound(fitted.as_read)
        and examples_fit(fitted.saved.training, fitted.schema, lowest_class=0)
        and examples_fit(fitted.test, fitted.schema, lowest_class=-1)
        and all(rows.ndim == 1 and len(fitted.test.lines[rows]) for rows in fitted.calibration)
        and 0 < fitted.evaluation.guarantee.confidence < 1
        and fitted.trained_groups.dtype == np.int64
        and isinstance(fitted.provenance.last_training_time, float | None)
        and (fitted.separation is None or _separates(fitted.separation, len(fitted.training)))
        and all([*leak_caveats(fitted.leaks), *map(str, fitted.provenance.links)])
        and bool(str(fitted.evaluation))
    )
