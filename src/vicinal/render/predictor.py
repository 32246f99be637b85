"""How a model answers."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from vicinal.base.wording import counted
from vicinal.data.dataset import Schema
from vicinal.learning.distances.embedding import LEARNED
from vicinal.learning.distances.subspace import Subspace
from vicinal.model.fitted import Fitted
from vicinal.render.lines import Line

_COLUMNS_NAMED = 3
_MIXES = {
    "softened": ", half whitened",
    "whitened": ", whitened",
    "within-class": ", scaled by how little they vary within a class",
    "discriminant": ", mapped by a shrunk linear discriminant",
}


def predictor_lines(fitted: Fitted) -> Iterator[Line]:
    yield "Model", " ".join([_rule(fitted), *_distance(fitted)])
    if effort := fitted.saved.space.effort:
        covered = " The test used this same search." * bool(
            effort.centroids and not fitted.refitted
        )
        yield "Search", f"{effort.recall}{covered}"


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


def _distance(fitted: Fitted) -> Iterator[str]:
    encoding, embedder = fitted.predictor.space.encoding, fitted.schema.embedder
    embedding = encoding.embedding
    by = f"their embeddings from {embedder.name}" if embedder else "the words they share"
    if encoding.subspace:
        yield _subspace(encoding.subspace, fitted.schema)
        return
    if not embedding.width:
        only = (
            "Only texts count. They"
            if len(fitted.as_read.used) > len(fitted.as_read.texts)
            else "Texts"
        )
        yield f"{only} are compared by {by}."
        return
    if shares := _column_shares(fitted):
        leaders = [name for name in list(shares)[:_COLUMNS_NAMED] if shares[name]]
        yield f"The distance was learned, and gives most weight to: {', '.join(leaders)}."
    elif fitted.schema.n_numbers and embedding.scaling == "z-score":
        yield "Each number column is scaled to the same spread."
    elif fitted.schema.n_numbers:
        yield "Numbers keep their relative sizes, so those that vary most count most."
    if embedding.text_weight:
        yield f"Texts are compared by {by}."
    elif fitted.as_read.texts:
        yield "The text did not help, so it has no weight."


def _subspace(subspace: Subspace, schema: Schema) -> str:
    rows = "Pictures" if schema.pictures else "Texts" if schema.texts else "Rows"
    values = "their pixels" if schema.pictures else "their numbers"
    values = f"their embeddings from {schema.embedder.name}" if schema.embedder else values
    if subspace.method == "none":
        return f"{rows} are compared by {values}, unchanged."
    components = counted(subspace.components, "principal component")
    by = "the angle between them in" if subspace.cosine else "their distance in"
    return f"{rows} are compared by {by} {components} of {values}{_MIXES.get(subspace.method, '')}."


def _column_shares(fitted: Fitted) -> dict[str, float]:
    """Each used column's share, if the shares were learned."""
    if fitted.predictor.space.encoding.embedding.scaling not in LEARNED:
        return {}
    shares = fitted.column_shares
    return shares | {name: 0.0 for name in fitted.as_read.used if name not in shares}


def predictor_summary(fitted: Fitted) -> dict[str, Any]:
    vote, encoding = fitted.predictor.vote, fitted.predictor.space.encoding
    effort = fitted.saved.space.effort
    subspace, embedder = encoding.subspace, fitted.schema.embedder
    return {
        "k": vote.k,
        "metric": encoding.metric,
        "weights": vote.weights,
        "scaling": encoding.embedding.scaling,
        "subspace": subspace and {"method": subspace.method, "components": subspace.components},
        "embedder": embedder
        and {key: getattr(embedder, key) for key in ("name", "revision", "prompt")},
        "search": effort and asdict(effort.recall),
        "plane": bool(vote.plane_rows),
        "column_weights": {name: round(share, 4) for name, share in _column_shares(fitted).items()},
        "training_rows": len(fitted.saved.training),
    }
