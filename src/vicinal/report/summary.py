"""Results as the objects that --json prints."""

from dataclasses import asdict
from typing import Any

from vicinal.model.fitted import Fitted
from vicinal.model.guarantee import Evaluation
from vicinal.report.columns import columns_summary
from vicinal.report.predictor import predictor_summary


def fit_summary(fitted: Fitted) -> dict[str, Any]:
    schema = fitted.schema
    n_held_out = 0 if fitted.provenance.split == "file" else len(fitted.test)
    return {
        "task": schema.target.task,
        "rows": len(fitted.training) + n_held_out + fitted.provenance.unused_rows,
        "target": schema.target.name,
        "classes": list(schema.target.classes) or None,
        "columns": columns_summary(schema),
        "model": predictor_summary(fitted),
        "split": fitted.provenance.split,
        "group": fitted.provenance.group,
        "time": fitted.provenance.time,
        "unused_rows": fitted.provenance.unused_rows,
        "leaks": [list(leak.columns) for leak in fitted.leaks],
        "seed": fitted.provenance.seed,
        **evaluation_summary(fitted.evaluation),
    }


def evaluation_summary(evaluation: Evaluation) -> dict[str, Any]:
    guarantee = evaluation.guarantee
    test: dict[str, Any] = {
        "rows": evaluation.rows,
        "metric": evaluation.metric,
        "error": evaluation.error,
        "guess_error": evaluation.guess_error,
        "reused": evaluation.reused,
        "groups": evaluation.all_rows.groups,
        "group_error": evaluation.all_rows.group_error,
        "classes": [asdict(each) for each in evaluation.classes] or None,
        "repeats": None,
    }
    if evaluation.fresh_rows:
        test["repeats"] = {
            "all_rows": asdict(evaluation.all_rows),
            "fresh_rows": asdict(evaluation.fresh_rows),
        }
    return {
        "test": test,
        "guarantee": {key: value for key, value in asdict(guarantee).items() if key != "unit"}
        | {"caveats": list(guarantee.caveats), "warnings": list(guarantee.warnings)},
        "notes": list(evaluation.notes),
    }
