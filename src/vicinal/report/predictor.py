"""How a model answers."""

from collections.abc import Iterator
from typing import Any

from vicinal.model.fitting import Fitted
from vicinal.model.predictor import METRIC
from vicinal.report.lines import Line


def predictor_lines(fitted: Fitted) -> Iterator[Line]:
    yield "Model", _model(fitted)


def _model(fitted: Fitted) -> str:
    vote = fitted.predictor.vote
    answer = "mean" if fitted.schema.target.task == "regression" else "vote"
    if vote.k == 1:
        rule = "The answer of the nearest training row"
    else:
        weights = ", nearer ones counting more" if vote.weights == "distance" else ""
        rule = f"The {answer} of the {vote.k} nearest training rows{weights}"
    if not fitted.schema.n_numbers:
        return f"{rule}."
    if fitted.predictor.space.encoding.scaling == "z-score":
        return f"{rule}. Each number column is scaled to the same spread."
    return f"{rule}. Numbers keep their relative sizes, so those that vary most count most."


def predictor_summary(fitted: Fitted) -> dict[str, Any]:
    vote = fitted.predictor.vote
    return {
        "k": vote.k,
        "metric": METRIC,
        "weights": vote.weights,
        "scaling": fitted.predictor.space.encoding.scaling,
        "training_rows": len(fitted.training),
    }
