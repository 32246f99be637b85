"""Results in plain words. The output is plain text, so no cell or name can act as markup."""

from vicinal.base.wording import counted
from vicinal.data.dataset import UNNAMED_DATA, UNNAMED_TEST_DATA, Schema
from vicinal.model.fitted import Fitted, Provenance
from vicinal.model.guarantee.records import Evaluation
from vicinal.model.guarantee.wording import findings
from vicinal.render.columns import column_lines
from vicinal.render.lines import WIDTH, Line, layout, listing
from vicinal.render.predictor import predictor_lines


def fit_text(fitted: Fitted, width: int = WIDTH) -> str:
    evaluation = fitted.evaluation
    warnings = [("Warning", warning) for warning in evaluation.guarantee.warnings]
    parts = (warnings, setup_lines(fitted), list(findings(evaluation)))
    return "\n\n".join(layout(part, width) for part in parts if part)


def setup_lines(fitted: Fitted) -> list[Line]:
    return [
        ("Data", _data(fitted)),
        ("Target", _target(fitted.schema)),
        *column_lines(fitted),
        *(("Note", note) for note in fitted.evaluation.notes),
        *predictor_lines(fitted),
    ]


def target_name(schema: Schema) -> str:
    name = schema.target.name
    return name if schema.has_header or name not in schema.names else f"column {name}"


def evaluation_text(evaluation: Evaluation, width: int = WIDTH) -> str:
    return layout(evaluation.lines(), width)


def _data(fitted: Fitted) -> str:
    origin, n_training, n_test = fitted.provenance, len(fitted.training), len(fitted.test)
    unit = fitted.evaluation.guarantee.unit
    if origin.split == "file":
        return (
            f"{counted(n_training, unit)} to train on{_from(origin.source)}, "
            f"and {n_test:,} to test on{_from(origin.test_source)}"
        )
    rows = f"{counted(n_training + n_test + origin.unused_rows, unit)}{_from(origin.source)}"
    rows += f" (and {origin.synthetic_rows:,} left out)" if origin.synthetic_rows else ""
    if origin.split == "time":
        return f"{rows}, {_by_time(origin, n_training, n_test)}"
    whole = f", keeping related {unit}s together" * bool(origin.links)
    whole = (
        whole if origin.group is None else f", keeping the groups of column {origin.group!r} whole"
    )
    return (
        f"{rows}, split at random (seed {origin.seed}){whole}: "
        f"{n_training:,} to train on and {n_test:,} to test on"
    )


def _by_time(origin: Provenance, n_training: int, n_test: int) -> str:
    by = "in the order of the rows" if origin.time is None else f"by time ({origin.time!r})"
    if origin.group is not None:
        return (
            f"split {by}, keeping the groups of column {origin.group!r} whole: "
            f"{n_training:,} early rows to train on, {n_test:,} late ones to test on, "
            f"and {origin.unused_rows:,} unused"
        )
    gap = f"a gap of {origin.unused_rows:,}, " if origin.unused_rows else ""
    return (
        f"split {by}: the first {n_training:,} to train on, {gap}and the last {n_test:,} to test on"
    )


def _from(source: str) -> str:
    return "" if source in (UNNAMED_DATA, UNNAMED_TEST_DATA) else f" from {source}"


def _target(schema: Schema) -> str:
    target, name = schema.target, target_name(schema)
    if target.task == "regression":
        return f"{name}, a quantity (regression)"
    return f"{name}, with {len(target.classes):,} classes: {listing(target.classes)}"
