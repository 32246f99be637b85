"""The model file. docs/model-file.md specifies it.

The field names of the stored records are the format's keys. Every release must open every
earlier format, so a change to them raises FORMAT and adds a step here that upgrades the old one.
"""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from vicinal.base.archive import Archive, damaged, read_archive, write_archive
from vicinal.base.files import PathLike
from vicinal.data.dataset import (
    CategoryColumn,
    Examples,
    Features,
    NumberColumn,
    Schema,
    Target,
    Task,
)
from vicinal.estimators.votes import TIE_BREAKS, WEIGHTINGS
from vicinal.model.encoding import Encoding
from vicinal.model.fitting import Fitted, Provenance
from vicinal.model.guarantee import Evaluation, Guarantee, Score
from vicinal.model.predictor import METRIC, Predictor, Space, Vote
from vicinal.model.tuning import Tuning

KIND = "model"
FORMAT = 1
_ENCODING_ARRAYS = ("fill", "center", "scale", "indicators")

Arrays = Mapping[str, NDArray[Any]]


def save_fitted(fitted: Fitted, path: PathLike) -> None:
    encoding = fitted.predictor.space.encoding
    content = {
        "schema": asdict(fitted.schema),
        "provenance": asdict(fitted.provenance),
        "encoding": {"scaling": encoding.scaling, "precision": encoding.precision},
        "metric": METRIC,
        "vote": asdict(fitted.predictor.vote),
        "tuning": {"queries": fitted.tuning.queries},
        "evaluation": asdict(fitted.evaluation),
    }
    arrays = {
        **_example_arrays("training", fitted.training),
        **_example_arrays("test", fitted.test),
        **{f"encoding/{name}": getattr(encoding, name) for name in _ENCODING_ARRAYS},
        "tuning/losses": fitted.tuning.losses,
    }
    write_archive(path, Archive(KIND, FORMAT, content, arrays))


def load_fitted(path: PathLike) -> Fitted:
    archive = read_archive(path, KIND, FORMAT)
    try:
        fitted = _fitted(archive.content, archive.arrays)
        sound = archive.content["metric"] == METRIC and _is_consistent(fitted)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged(path, KIND) from error
    if not sound:
        raise damaged(path, KIND)
    return fitted


def _example_arrays(part: str, examples: Examples) -> Arrays:
    return {
        f"{part}/numbers": examples.features.numbers,
        f"{part}/categories": examples.features.categories,
        f"{part}/targets": examples.targets,
        f"{part}/lines": examples.lines,
    }


def _examples(part: str, arrays: Arrays) -> Examples:
    features = Features(arrays[f"{part}/numbers"], arrays[f"{part}/categories"])
    return Examples(features, arrays[f"{part}/targets"], arrays[f"{part}/lines"])


def _fitted(content: Mapping[str, Any], arrays: Arrays) -> Fitted:
    schema = _schema(content["schema"])
    learned: dict[str, Any] = {name: arrays[f"encoding/{name}"] for name in _ENCODING_ARRAYS}
    space = Space(_examples("training", arrays), Encoding(**content["encoding"], **learned))
    return Fitted(
        schema,
        Predictor(space, Vote(**content["vote"]), schema.target),
        Tuning(content["tuning"]["queries"], arrays["tuning/losses"]),
        Provenance(**content["provenance"]),
        _examples("test", arrays),
        _evaluation(content["evaluation"]),
    )


def _tupled(record: Mapping[str, Any]) -> dict[str, Any]:
    """Undo JSON's turning of tuples into lists."""
    return {key: tuple(each) if isinstance(each, list) else each for key, each in record.items()}


def _schema(record: Mapping[str, Any]) -> Schema:
    fields = _tupled(record)
    fields["target"] = Target(**_tupled(record["target"]))
    fields["numbers"] = tuple(NumberColumn(**each) for each in record["numbers"])
    fields["categories"] = tuple(CategoryColumn(**_tupled(each)) for each in record["categories"])
    return Schema(**fields)


def _evaluation(record: Mapping[str, Any]) -> Evaluation:
    fields = _tupled(record)
    fields["all_rows"] = Score(**record["all_rows"])
    fields["fresh_rows"] = record["fresh_rows"] and Score(**record["fresh_rows"])
    fields["guarantee"] = Guarantee(**_tupled(record["guarantee"]))
    return Evaluation(**fields)


def _is_consistent(fitted: Fitted) -> bool:
    """Check what the zip's checksums cannot: that the parts of an edited file fit together."""
    schema, vote = fitted.schema, fitted.predictor.vote
    texts = [*schema.names, *(level for each in schema.categories for level in each.levels)]
    return (
        schema.target.task in get_args(Task)
        and all(isinstance(text, str) for text in texts)
        and _examples_fit(fitted.training, schema, lowest_class=0)
        and _examples_fit(fitted.test, schema, lowest_class=-1)
        and len(schema.used) == schema.n_numbers + len(schema.categories)
        and _encoding_fits(fitted.predictor.space.encoding, schema)
        and isinstance(vote.k, int)
        and 1 <= vote.k <= len(fitted.training)
        and vote.weights in WEIGHTINGS
        and vote.tie_break in TIE_BREAKS
        and 0 < fitted.evaluation.guarantee.confidence < 1
        and bool(fitted.evaluation.guarantee.sentence)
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
    )


def _encoding_fits(encoding: Encoding, schema: Schema) -> bool:
    per_number = (encoding.fill, encoding.center, encoding.scale)
    columns, _ = encoding.indicators.T
    return bool(
        encoding.precision in ("float32", "float64")
        and all(each.shape == (schema.n_numbers,) for each in per_number)
        and np.isfinite(per_number).all()
        and (encoding.scale > 0).all()
        and encoding.indicators.dtype == np.int32
        and ((columns >= 0) & (columns < len(schema.categories))).all()
    )
