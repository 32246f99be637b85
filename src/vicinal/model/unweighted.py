"""Removing the columns on which no distance depends, so that a model holds none of their cells."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Dataset, Schema
from vicinal.data.revising import NO_WEIGHT, without_columns
from vicinal.learning.distances.embedding import Embedding
from vicinal.model.column_shares import coordinate_sources
from vicinal.model.fitted import Fitted
from vicinal.model.predictor import Predictor
from vicinal.model.split.duplicates import fingerprints
from vicinal.model.split.holdout import judge_repeats, split_groups
from vicinal.model.split.plan import Plan
from vicinal.model.split.resemblance import ranks
from vicinal.model.words import Vocabulary, learn_vocabulary

_MOST_WORDS_OF_AN_ADDRESS, _FEWEST_NAMES = 30, 30
_MOST_ROWS, _RARE = 20_000, 10
_PERMUTATIONS, _ENOUGH_IF_PLAIN = 499, 30


def uninformative_texts(plan: Plan, trusted: Collection[str]) -> list[str]:
    """Name the short texts, such as names and addresses, that say nothing about the target.

    Categories with a few rows to a level count as such texts. Tuning would give them a little
    weight about half the time, and always where another text has some, since texts share one.
    """
    schema = plan.data.schema
    if len(schema.used) == 1:
        return []
    sample, found = plan.training.take(np.arange(min(len(plan.training), _MOST_ROWS))), []

    def one_for_each_person(cells: NDArray[Any]) -> NDArray[np.intp]:
        """A person's own rows would vouch for their name."""
        pairs = zip(plan.separation.groups.tolist(), cells.tolist(), strict=False)
        return np.array(list({pair: row for row, pair in enumerate(pairs)}.values()))

    for category, codes in zip(schema.categories, sample.features.categories.T, strict=True):
        n_levels = len(category.levels)
        is_personal = n_levels >= max(_FEWEST_NAMES, len(plan.training) / _RARE)
        if is_personal and category.name not in {*trusted, *schema.groups}:
            rows = one_for_each_person(codes)
            flags = _terms(codes[rows, None].astype(str).astype(object))
            if not _tell_targets(flags, sample.targets[rows], plan.seed):
                found.append(category.name)
    for place, column in enumerate(schema.texts):
        texts = sample.features.texts[:, place]
        length = np.median([len(text.split()) for text in texts if text] or 0)
        if column.name in trusted or length > _MOST_WORDS_OF_AN_ADDRESS:
            continue
        rows = one_for_each_person(texts)
        views = [_terms(texts[rows, None])]
        if schema.embedder:
            views.append(np.hsplit(sample.features.embedded, len(schema.texts))[place][rows])
        if not any(_tell_targets(each, sample.targets[rows], plan.seed) for each in views):
            found.append(column.name)
    return found if len(found) < len(schema.used) else []


def _terms(texts: NDArray[np.object_]) -> Any:
    """Flag each row's terms, scaled so that all count alike but for those too rare to tell much."""
    flags = (learn_vocabulary(texts).vectors(texts) > 0).astype(np.float64)
    return (flags / np.sqrt(flags.sum(axis=0) + _RARE)).tocsr()


def _tell_targets(vectors: Any, targets: NDArray[Any], seed: int) -> bool:
    """Test by permutation whether the vectors' covariance with the targets is more than chance."""
    from scipy import sparse

    if targets.dtype.kind == "f":
        codes: Any = (ranks(targets) - 0.5)[:, None]
    else:
        codes = sparse.csr_array((np.ones(len(targets)), (np.arange(len(targets)), targets)))
    totals, means = vectors.sum(axis=0), codes.mean(axis=0)

    def covariance(rows: NDArray[np.intp]) -> float:
        """Its squared size less a constant, without centering, which would make it dense."""
        sums = codes[rows].T @ vectors
        return float((sums * sums).sum() - 2 * means @ (sums @ totals))

    observed, rng, by_chance = covariance(np.arange(len(targets))), np.random.default_rng(seed), []
    for count in range(1, _PERMUTATIONS + 1):
        by_chance.append(covariance(rng.permutation(len(targets))))
        if by_chance[-1] >= observed:
            return False
        if count == _ENOUGH_IF_PLAIN and observed - np.mean(by_chance) > 20 * np.std(by_chance):
            break
    return True


def without_unweighted(fitted: Fitted) -> Fitted:
    """Give the same model, without the cells, levels and terms that change no answer."""
    schema, encoding = fitted.schema, fitted.predictor.space.encoding
    if encoding.subspace or len(schema.row_shape or ()) > 1:
        return fitted
    embedding = encoding.embedding
    weighted = {*compress(coordinate_sources(embedding, schema), embedding.weights)}
    weighted |= {column.name for column in schema.texts if embedding.text_weight}
    if names := [name for name in schema.used if name not in weighted]:
        test = left_out(Dataset("", schema, fitted.test), names)
        fitted = replace(
            fitted,
            schema=test.schema,
            test=test.examples,
            predictor=_narrowed(fitted.predictor, schema, names),
            refitted=fitted.refitted and _narrowed(fitted.refitted, schema, names),
        )
    if fitted.unweighted and not fitted.provenance.coarse and _repeat_by_chance(fitted):
        fitted = replace(fitted, provenance=replace(fitted.provenance, coarse=True))
    return fitted


def left_out(data: Dataset, names: Collection[str]) -> Dataset:
    """Leave columns out for having no weight. An array keeps its shape, with zeros in them."""
    schema, features, reasons = data.schema, data.examples.features, dict.fromkeys(names, NO_WEIGHT)
    if not names:
        return data
    if schema.row_shape is None:
        return without_columns(data, reasons)
    numbers = np.where([name in reasons for name in schema.used], 0, features.numbers)
    examples = replace(data.examples, features=replace(features, numbers=numbers))
    return replace(data, schema=replace(schema, dropped=reasons), examples=examples)


def _narrowed(predictor: Predictor, schema: Schema, names: Collection[str]) -> Predictor:
    encoding = predictor.space.encoding
    rows = left_out(Dataset("", schema, predictor.training), names)
    encoding = replace(
        encoding,
        embedding=_without_sources(encoding.embedding, schema, {*names}),
        vocabulary=encoding.vocabulary if rows.schema.texts else Vocabulary((), np.empty(0)),
    )
    space = replace(predictor.space, training=rows.examples, encoding=encoding)
    return replace(predictor, space=space)


def _without_sources(embedding: Embedding, schema: Schema, names: set[str]) -> Embedding:
    """A column's median, knots and limits are cells of it too."""

    def kept(sources: Iterable[str]) -> NDArray[np.bool_]:
        return np.array([name not in names for name in sources], bool)

    numbers, categories = kept(schema.number_sources), kept(each.name for each in schema.categories)
    by_number: dict[str, Any] = {
        name: values
        for name in ("fill", "center", "scale", "knots", "heights")
        if len(values := getattr(embedding, name))
    }
    is_instant = numbers[embedding.instants]
    instants, limits = embedding.instants[is_instant], embedding.limits[is_instant]
    if schema.row_shape is not None:
        for name, values in by_number.items():
            by_number[name] = np.where(numbers, values.T, float(name == "scale")).T.copy()
        return replace(embedding, **by_number, instants=instants, limits=limits)
    number_at, category_at = (np.cumsum(each, dtype=np.int32) - 1 for each in (numbers, categories))
    columns, levels = embedding.indicators[categories[embedding.indicators[:, 0]]].T
    has_means = categories[embedding.mean_columns]
    return replace(
        embedding,
        **{name: values[numbers] for name, values in by_number.items()},
        flagged=number_at[embedding.flagged[numbers[embedding.flagged]]],
        indicators=np.column_stack([category_at[columns], levels]),
        mean_columns=category_at[embedding.mean_columns[has_means]],
        means=embedding.means[has_means],
        weights=embedding.weights[kept(coordinate_sources(embedding, schema))],
        instants=number_at[instants],
        limits=limits,
    )


def _repeat_by_chance(fitted: Fitted) -> bool:
    """Tell whether the columns that remain make most rows equal an unrelated one.

    New rows would otherwise all pass for copies of training rows.
    """
    assert fitted.separation is not None
    rows, rng = fitted.training, np.random.default_rng(fitted.provenance.seed)
    split = split_groups(fitted.separation.groups, rng)
    return judge_repeats(rows, fingerprints(rows.features), split, rng) != "some"
