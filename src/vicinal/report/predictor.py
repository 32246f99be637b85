"""How a model answers."""

from collections.abc import Iterator
from typing import Any

from vicinal.model.fitting import Fitted
from vicinal.report.lines import Line

_COLUMNS_NAMED = 3


def predictor_lines(fitted: Fitted) -> Iterator[Line]:
    yield "Model", " ".join([_rule(fitted), *_distance(fitted)])


def _rule(fitted: Fitted) -> str:
    vote = fitted.predictor.vote
    answer = "mean" if fitted.schema.target.task == "regression" else "vote"
    if vote.k == 1:
        rule = "The answer of the nearest training row"
    else:
        rule = f"The {answer} of the {vote.k} nearest training rows"
        favored = ["nearer ones"] * bool(vote.power) + ["rarer classes"] * vote.balanced
        rule += f", {' and '.join(favored)} counting more" if favored else ""
    return f"{rule}, adjusted for the local trend." if vote.plane_rows else f"{rule}."


def _distance(fitted: Fitted) -> Iterator[str]:
    embedding = fitted.predictor.space.encoding.embedding
    if not embedding.width:
        only = "Only texts count. They" if len(embedding.weights) else "Texts"
        yield f"{only} are compared by the words they share."
        return
    if shares := _column_shares(fitted):
        leaders = [name for name in list(shares)[:_COLUMNS_NAMED] if shares[name]]
        yield f"The distance was learned, and gives most weight to: {', '.join(leaders)}."
    elif fitted.schema.n_numbers and embedding.scaling == "z-score":
        yield "Each number column is scaled to the same spread."
    elif fitted.schema.n_numbers:
        yield "Numbers keep their relative sizes, so those that vary most count most."
    if embedding.text_weight:
        yield "Texts are compared by the words they share."
    elif fitted.schema.texts:
        yield "The text did not help, so it has no weight."


def _column_shares(fitted: Fitted) -> dict[str, float]:
    return fitted.predictor.space.encoding.column_shares(fitted.training.features, fitted.schema)


def predictor_summary(fitted: Fitted) -> dict[str, Any]:
    vote, encoding = fitted.predictor.vote, fitted.predictor.space.encoding
    return {
        "k": vote.k,
        "metric": encoding.metric,
        "weights": vote.weights,
        "scaling": encoding.embedding.scaling,
        "plane": bool(vote.plane_rows),
        "column_weights": {name: round(share, 4) for name, share in _column_shares(fitted).items()},
        "training_rows": len(fitted.training),
    }
