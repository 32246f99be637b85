"""Results as the objects that --json prints."""

from dataclasses import asdict
from typing import Any

from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Evaluation
from vicinal.render.columns import columns_summary
from vicinal.render.predictor import predictor_summary


def fit_summary(fitted: Fitted) -> dict[str, Any]:
    schema = fitted.schema
    origin = fitted.provenance
    n_held_out = 0 if origin.split == "file" else len(fitted.test)
    return {
        "task": schema.target.task,
        "rows": len(fitted.training) + n_held_out + origin.unused_rows + origin.synthetic_rows,
        "target": schema.target.name,
        "classes": list(schema.target.classes) or None,
        "columns": columns_summary(fitted),
        "model": predictor_summary(fitted),
        "split": origin.split,
        "group": origin.group,
        "time": origin.time,
        "unused_rows": origin.unused_rows,
        "synthetic_rows": origin.synthetic_rows,
        "links": [asdict(link) | {"columns": list(link.columns)} for link in origin.links],
        "leaks": [list(leak.columns) for leak in fitted.leaks],
        "seed": origin.seed,
        **evaluation_summary(fitted.evaluation),
    }


def evaluation_summary(evaluation: Evaluation) -> dict[str, Any]:
    guarantee, known, season = evaluation.guarantee, evaluation.known_rows, evaluation.naive_season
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
        "known": known and {"rows": known.rows, "error": known.error},
        "naive": season and {"repeats": season, "error": evaluation.naive_error},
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
