"""A fitted model's summary, in plain words and as the object that --json prints."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from vicinal.base.wording import counted, percent, quantity
from vicinal.data.dataset import UNNAMED_DATA, UNNAMED_TEST_DATA, DateColumn, Schema
from vicinal.data.pictures.files import describe_shape
from vicinal.learning.decision import NEVER
from vicinal.learning.predictor import Predictor
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Evaluation
from vicinal.render.text import Line, layout, name_list, quoted

_ALL_NAMES = 60  # enough for any table that a person could look through
_FEW_NAMES = 5
_NO_VOTE = 1e-6


def summary_parts(fitted: Fitted) -> list[list[Line]]:
    """A model's summary, which is meant to fill at most a screen: the result, and then the fit."""
    return [brief_result(fitted.evaluation), setup_lines(fitted, brief=True)]


def brief_result(evaluation: Evaluation) -> list[Line]:
    scores = {name: value for name, value in evaluation.scores.items() if name != "log_loss"}
    lines = replace(evaluation, scores=scores, notes=()).lines()
    return [line for line in lines if line[0] != "Repeats"]


def setup_lines(fitted: Fitted, *, brief: bool = False) -> list[Line]:
    """What was read and what was learned from it. If `brief`, only a few columns are named."""
    return [
        ("Data", _data(fitted)),
        ("Target", _target(fitted.schema)),
        *_column_lines(fitted, brief),
        *_predictor_lines(fitted),
        *(("Note", note) for note in fitted.evaluation.notes),
    ]


def target_name(schema: Schema) -> str:
    name = schema.target.name
    return name if schema.has_header or name not in schema.names else f"column {name}"


def _data(fitted: Fitted) -> str:
    origin, n_training, n_test = fitted.provenance, len(fitted.training), len(fitted.test)
    unit = fitted.evaluation.guarantee.unit
    if origin.split == "file":
        training = counted(n_training, f"training {unit}") + _from(origin.source)
        return f"{training}, and {counted(n_test, f'test {unit}')}{_from(origin.test_source)}"
    rows = counted(n_training + n_test + origin.unused_rows, unit) + _from(origin.source)
    rows += f" (and {origin.synthetic_rows:,} left out)" * bool(origin.synthetic_rows)
    if origin.split == "time":
        how = "in the order of the rows" if origin.time is None else f"by time ({origin.time!r})"
        how += f" in groups of {origin.group!r}" * (origin.group is not None)
    else:
        how = "at random" + f" (seed {origin.seed})" * bool(origin.seed)
        if origin.group is not None or origin.links:
            how += " in groups" + f" of {origin.group!r}" * (origin.group is not None)
    unused = f", {origin.unused_rows:,} unused" * bool(origin.unused_rows)
    return f"{rows}, split {how}: {n_training:,} train{unused}, {n_test:,} test"


def _from(source: str) -> str:
    return "" if source in (UNNAMED_DATA, UNNAMED_TEST_DATA) else f" from {source}"


def _target(schema: Schema) -> str:
    target, name = schema.target, target_name(schema)
    if target.task == "regression":
        return f"{name}, a quantity (regression)"
    return f"{name}, with {len(target.classes):,} classes: {name_list(target.classes)}"


def _column_lines(fitted: Fitted, brief: bool) -> Iterator[Line]:
    schema = fitted.as_read
    if schema.pictures:
        yield "Pictures", describe_shape(schema.row_shape or ())
    elif schema.row_shape is not None:
        yield "Numbers", " x ".join(f"{side:,}" for side in schema.row_shape) + " in each row"
    by_kind = {
        "Numbers": [column.name for column in schema.numbers],
        "Vectors": [f"{each.name} ({each.width:,} numbers)" for each in schema.vectors],
        "Categories": [column.name for column in schema.categories],
        "Dates": [_date(column) for column in schema.dates if column.parts],
        "Text": [column.name for column in schema.texts],
    }
    by_kind = {kind: _introduced(names, schema) for kind, names in by_kind.items() if names}
    if not brief:
        yield from ((kind, name_list(names, _ALL_NAMES, str)) for kind, names in by_kind.items())
    elif by_kind:
        yield "Columns", _in_fewest_lines(by_kind)
    most = _FEW_NAMES if brief else _ALL_NAMES
    by_reason: dict[str, list[str]] = {}
    for name, why in schema.dropped.items():
        by_reason.setdefault(why, []).append(name)
    if lists := {
        why: name_list(_introduced(names, schema), most) for why, names in by_reason.items()
    }:
        yield "Dropped", "; ".join(f"{names} ({why})" for why, names in lists.items())
    if names := fitted.unweighted:
        needed = "" if schema.row_shape else ", and not needed to predict"
        yield "No weight", f"{name_list(_introduced(names, schema), most)} (not stored{needed})"


def _introduced(names: list[str], schema: Schema) -> list[str]:
    """Put "column" before the first of some numbered columns, as a bare 2 would read as a count."""
    if schema.has_header or not names[0].isdigit():
        return names
    return [f"column{'s' * (len(names) > 1)} {names[0]}", *names[1:]]


def _in_fewest_lines(by_kind: dict[str, list[str]]) -> str:
    """Name at least two columns of each kind, and as many more as take no further line."""
    texts = (
        " ".join(f"{kind}: {name_list(names, most)}." for kind, names in by_kind.items())
        for most in range(12, 1, -1)
    )
    return min(texts, key=lambda text: layout([("", text)]).count("\n"))


def _date(column: DateColumn) -> str:
    order = {"dmy": ["day first"], "mdy": ["month first"]}.get(column.order, [])
    cycles = [part.removesuffix(" sine") for part in column.parts if part.endswith(" sine")]
    details = order + (["with " + ", ".join(cycles)] if cycles else [])
    if column.is_clock:
        details = ["clock time"]
    return f"{column.name} ({'; '.join(details)})" if details else column.name


def fit_json(fitted: Fitted) -> dict[str, Any]:
    schema = fitted.schema
    origin = fitted.provenance
    n_held_out = 0 if origin.split == "file" else len(fitted.test)
    return {
        "task": schema.target.task,
        "rows": len(fitted.training) + n_held_out + origin.unused_rows + origin.synthetic_rows,
        "target": schema.target.name,
        "classes": list(schema.target.classes) or None,
        "columns": _columns_json(fitted),
        "model": _predictor_json(fitted),
        "split": origin.split,
        "group": origin.group,
        "time": origin.time,
        "unused_rows": origin.unused_rows,
        "synthetic_rows": origin.synthetic_rows,
        "links": [asdict(link) | {"columns": list(link.columns)} for link in origin.links],
        "leaks": [list(leak.columns) for leak in fitted.leaks],
        "seed": origin.seed,
        **evaluation_json(fitted.evaluation),
    }


def evaluation_json(evaluation: Evaluation) -> dict[str, Any]:
    guarantee, known, season = evaluation.guarantee, evaluation.known_rows, evaluation.naive_season
    fresh = evaluation.fresh_rows
    test = {
        "rows": evaluation.rows,
        "metric": evaluation.metric,
        "error": evaluation.error,
        "guess_error": evaluation.guess_error,
        "reused": evaluation.reused,
        "groups": evaluation.all_rows.groups,
        "group_error": evaluation.all_rows.group_error,
        "classes": [asdict(each) for each in evaluation.classes] or None,
        "repeats": fresh and {"all_rows": asdict(evaluation.all_rows), "fresh_rows": asdict(fresh)},
        "known": known and {"rows": known.rows, "error": known.error},
        "naive": season and {"repeats": season, "error": evaluation.naive_error},
        "scores": evaluation.scores,
        "positive": evaluation.positive,
    }
    return {
        "test": test,
        "guarantee": {key: value for key, value in asdict(guarantee).items() if key != "unit"}
        | {"caveats": list(guarantee.caveats), "warnings": list(guarantee.warnings)},
        "recall": evaluation.recall and asdict(evaluation.recall),
        "notes": list(evaluation.notes),
    }


def _columns_json(fitted: Fitted) -> dict[str, Any]:
    schema = fitted.as_read
    shape = schema.row_shape if schema.pictures else None
    picture = shape and {"width": shape[1], "height": shape[0], "color": len(shape) == 3}
    return {
        "used": ["picture"] if picture else schema.used,
        **({"picture": picture} if picture else {}),
        "categories": [column.name for column in schema.categories],
        "vectors": {column.name: column.width for column in schema.vectors},
        "dates": [column.name for column in schema.dates if column.parts],
        "texts": [column.name for column in schema.texts],
        "dropped": dict(schema.dropped),
        "unweighted": fitted.unweighted,
    }


def _predictor_lines(fitted: Fitted) -> Iterator[Line]:
    distance = fitted.predictor.distance
    sentences = distance.describe(fitted.schema, fitted.as_read, _column_shares(fitted))
    yield "Model", " ".join([_rule(fitted), *sentences])
    if decision := decision_sentence(fitted):
        yield "Decision", decision
    if search := fitted.saved.search:
        was_tested = bool(search.centroids and not fitted.refitted)
        yield "Search", f"{search.recall}{' The test used this same search.' * was_tested}"


def decision_sentence(fitted: Fitted) -> str | None:
    decision, classes = fitted.predictor.decision, fitted.schema.target.classes
    if decision is None:
        return None
    if decision.sought is None:
        priced = sorted(zip(classes, decision.costs, strict=True), key=lambda each: -each[1])
        costs = name_list([f"{quantity(cost)} for {quoted(label)}" for label, cost in priced])
        return f"The model predicts the class of least expected cost, where a miss costs {costs}."
    label = quoted(classes[decision.sought])
    if decision.threshold == NEVER:
        return f"The majority vote already reaches the recall of {label}, so it is used unchanged."
    if not decision.threshold:
        return (
            f"The prediction is always {label}, since no threshold could guarantee the recall. "
            "Ask for a lower recall, or add rows of that class."
        )
    if decision.threshold < _NO_VOTE:
        return f"The model predicts {label} wherever that class gets any vote, or has rows nearby."
    least = percent(decision.threshold)
    return f"The model predicts {label} wherever that class gets about {least} of the vote or more."


def _rule(fitted: Fitted) -> str:
    predictor, unit = fitted.predictor, fitted.evaluation.guarantee.unit
    answer = "mean" if fitted.schema.target.task == "regression" else "vote"
    rule = f"The answer of the nearest {unit}"
    if predictor.k > 1:
        weighted = "weighted " * _favors_nearer(predictor)
        rule = f"The {weighted}{answer} of the {predictor.k} nearest {unit}s"
        rule += ", with more weight for rare classes" * predictor.vote.balanced
    corrections = ["a local linear fit"] * predictor.has_local_fit
    if predictor.trend_share:
        corrections.append(f"gradient boosting (weight {predictor.trend_share:.0%})")
    rule += f", corrected by {' and '.join(corrections)}." if corrections else "."
    if predictor.neural_share:
        rule += f" Neural networks set {predictor.neural_share:.0%} of the neighbors' weights."
    return rule


def _favors_nearer(predictor: Predictor) -> bool:
    return bool(predictor.vote.power or predictor.neural_share)


def _column_shares(fitted: Fitted) -> dict[str, float]:
    """Each used column's share, if the shares were learned."""
    distance = fitted.predictor.distance
    if not distance.is_learned or distance.takes_wide_rows:
        return {}
    shares = fitted.column_shares
    return shares | {name: 0.0 for name in fitted.as_read.used if name not in shares}


def _decision_json(fitted: Fitted) -> dict[str, Any] | None:
    if (decision := fitted.predictor.decision) is None:
        return None
    if decision.sought is None:
        return {"costs": list(decision.costs)}
    threshold = None if decision.threshold == NEVER else decision.threshold
    return {"class": fitted.schema.target.classes[decision.sought], "threshold": threshold}


def _predictor_json(fitted: Fitted) -> dict[str, Any]:
    predictor, search, embedder = fitted.predictor, fitted.saved.search, fitted.schema.embedder
    distance = fitted.predictor.distance.summary()
    return {
        "k": predictor.k,
        "metric": distance.metric,
        "weights": "distance" if _favors_nearer(predictor) else "uniform",
        "scaling": distance.scaling,
        "subspace": distance.subspace,
        "embedder": embedder
        and {key: getattr(embedder, key) for key in ("name", "revision", "prompt")},
        "search": search and asdict(search.recall),
        "plane": predictor.has_local_fit,
        "neural_share": predictor.neural_share,
        "trend_share": predictor.trend_share,
        "column_weights": {name: round(share, 4) for name, share in _column_shares(fitted).items()},
        "training_rows": len(fitted.saved.training),
        "added_rows": fitted.provenance.added_rows,
        "decision": _decision_json(fitted),
    }
