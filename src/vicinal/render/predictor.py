"""How a model answers."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from vicinal.model.fitted import Fitted
from vicinal.render.lines import Line


def predictor_lines(fitted: Fitted) -> Iterator[Line]:
    distance = fitted.predictor.distance
    sentences = distance.describe(fitted.schema, fitted.as_read, _column_shares(fitted))
    yield "Model", " ".join([_rule(fitted), *sentences])
    if search := fitted.saved.search:
        was_tested = bool(search.centroids and not fitted.refitted)
        yield "Search", f"{search.recall}{' The test used this same search.' * was_tested}"


def _rule(fitted: Fitted) -> str:
    vote = fitted.predictor.vote
    row = "picture" if fitted.schema.pictures else "row"
    answer = "mean" if fitted.schema.target.task == "regression" else "vote"
    if vote.k == 1:
        rule = f"The answer of the nearest training {row}"
    else:
        rule = f"The {answer} of the {vote.k} nearest training {row}s"
        favored = ["nearer ones"] * bool(vote.power) + ["rarer classes"] * vote.balanced
        rule += f", {' and '.join(favored)} counting more" if favored else ""
    return f"{rule}, adjusted for the local trend." if vote.plane_rows else f"{rule}."


def _column_shares(fitted: Fitted) -> dict[str, float]:
    """Each used column's share, if the shares were learned."""
    distance = fitted.predictor.distance
    if not distance.is_learned or distance.takes_wide_rows:
        return {}
    shares = fitted.column_shares
    return shares | {name: 0.0 for name in fitted.as_read.used if name not in shares}


def predictor_summary(fitted: Fitted) -> dict[str, Any]:
    vote, search, embedder = fitted.predictor.vote, fitted.saved.search, fitted.schema.embedder
    distance = fitted.predictor.distance.summary()
    return {
        "k": vote.k,
        "metric": distance.metric,
        "weights": vote.weights,
        "scaling": distance.scaling,
        "subspace": distance.subspace,
        "embedder": embedder
        and {key: getattr(embedder, key) for key in ("name", "revision", "prompt")},
        "search": search and asdict(search.recall),
        "plane": bool(vote.plane_rows),
        "column_weights": {name: round(share, 4) for name, share in _column_shares(fitted).items()},
        "training_rows": len(fitted.saved.training),
    }
