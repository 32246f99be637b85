"""Results as the objects that --json prints."""

from dataclasses import asdict
from typing import Any

from vicinal.model.fitting import Fitted
from vicinal.model.guarantee import Evaluation
from vicinal.model.predictor import METRIC


def fit_summary(fitted: Fitted) -> dict[str, Any]:
    schema, vote = fitted.schema, fitted.predictor.vote
    n_held_out = 0 if fitted.provenance.split == "file" else len(fitted.test)
    return {
        "task": schema.target.task,
        "rows": len(fitted.training) + n_held_out,
        "target": schema.target.name,
        "classes": list(schema.target.classes) or None,
        "columns": {
            "used": schema.used,
            "categories": [column.name for column in schema.categories],
            "dropped": dict(schema.dropped),
        },
        "model": {
            "k": vote.k,
            "metric": METRIC,
            "weights": vote.weights,
            "scaling": fitted.predictor.space.encoding.scaling,
            "training_rows": len(fitted.training),
        },
        "split": fitted.provenance.split,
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
        "repeats": None,
    }
    if evaluation.fresh_rows:
        test["repeats"] = {
            "all_rows": asdict(evaluation.all_rows),
            "fresh_rows": asdict(evaluation.fresh_rows),
        }
    return {
        "test": test,
        "guarantee": asdict(guarantee) | {"caveats": list(guarantee.caveats)},
        "notes": list(evaluation.notes),
    }
