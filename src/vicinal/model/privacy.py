"""Keeping out of a model what it does not need, since a model file is meant to be shared.

That is the columns on which no distance depends, and the folders in paths, which may name a person.
"""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile
from pathlib import PurePath, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Array, Integers
from vicinal.data.assembly import NO_WEIGHT, without_columns
from vicinal.data.dataset import UNNAMED_DATA, UNNAMED_TEST_DATA, Dataset, Schema
from vicinal.data.pictures.folders import readable
from vicinal.learning.predictor import Predictor
from vicinal.learning.words import learn_vocabulary
from vicinal.model.fitted import Fitted
from vicinal.model.split.duplicates import fingerprints, judge_repeats
from vicinal.model.split.groups import percentile_ranks
from vicinal.model.split.holdout import split_groups
from vicinal.model.split.plan import SplitPlan

_MOST_WORDS_OF_AN_ADDRESS, _FEWEST_NAMES = 30, 30
_MOST_ROWS, _RARE = 20_000, 10
_PERMUTATIONS, _ENOUGH_IF_PLAIN = 499, 30


def uninformative_texts(plan: SplitPlan, trusted: Collection[str]) -> list[str]:
    """Name the short texts, such as names and addresses, that say nothing about the target.

    Categories with a few rows to a level count as such texts. Tuning would give them a little
    weight about half the time, and always where another text has some, since texts share one.
    """
    schema = plan.data.schema
    if len(schema.used) == 1:
        return []
    sample, found = plan.training.take(np.arange(min(len(plan.training), _MOST_ROWS))), []

    def one_for_each_person(cells: Array) -> Integers:
        """A person's own rows would make their name seem to tell the target."""
        pairs = zip(plan.separation.groups.tolist(), cells.tolist(), strict=False)
        return np.array(list({pair: row for row, pair in enumerate(pairs)}.values()))

    for category, codes in zip(schema.categories, sample.features.categories.T, strict=True):
        n_levels = len(category.levels)
        is_personal = n_levels >= max(_FEWEST_NAMES, len(plan.training) / _RARE)
        if is_personal and category.name not in {*trusted, *schema.groups}:
            rows = one_for_each_person(codes)
            flags = _terms(codes[rows, None].astype(str).astype(object))
            if not _predict_targets(flags, sample.targets[rows], plan.seed):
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
        if not any(_predict_targets(each, sample.targets[rows], plan.seed) for each in views):
            found.append(column.name)
    return found if len(found) < len(schema.used) else []


def _terms(texts: NDArray[np.object_]) -> Any:
    """Flag each row's terms, scaled so that all count alike but for those too rare to tell much."""
    flags = (learn_vocabulary(texts).vectors(texts) > 0).astype(np.float64)
    return (flags / np.sqrt(flags.sum(axis=0) + _RARE)).tocsr()


def _predict_targets(vectors: Any, targets: Array, seed: int) -> bool:
    """Test by permutation whether the vectors' covariance with the targets is more than chance."""
    from scipy import sparse

    if targets.dtype.kind == "f":
        codes: Any = (percentile_ranks(targets) - 0.5)[:, None]
    else:
        codes = sparse.csr_array((np.ones(len(targets)), (np.arange(len(targets)), targets)))
    totals, means = vectors.sum(axis=0), codes.mean(axis=0)

    def covariance(rows: Integers) -> float:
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
    schema, distance = fitted.schema, fitted.predictor.distance
    if distance.takes_wide_rows or schema.is_multidimensional:
        return fitted
    if names := distance.unweighted_columns(schema):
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
    rows = left_out(Dataset("", schema, predictor.training), names).examples
    distance = predictor.distance.without_columns(schema, names)
    ensemble = predictor.ensemble and predictor.ensemble.without_columns(schema, names)
    return replace(predictor, training=rows, distance=distance, ensemble=ensemble)


def _repeat_by_chance(fitted: Fitted) -> bool:
    """Tell whether the columns that remain make most rows equal an unrelated one.

    New rows would otherwise all pass for copies of training rows.
    """
    rows, rng = fitted.training, np.random.default_rng(fitted.provenance.seed)
    split = split_groups(fitted.separation.groups, rng)
    return judge_repeats(rows, fingerprints(rows.features), split, rng) != "some"


def without_folders(data: Dataset) -> Dataset:
    """Shorten the paths in the data's name and notes, and those of files that came as a list."""
    paths, examples = [readable(data.name)], data.examples
    if examples.files is not None and data.name in (UNNAMED_DATA, UNNAMED_TEST_DATA):
        paths, examples = examples.files.tolist(), replace(examples, files=_ends(examples.files))
    folders = {each.removesuffix(PurePath(each).name) for each in map(str, map(PurePath, paths))}
    longest_first = sorted(folders, key=len, reverse=True)
    # A path starts a word, where a cell with a slash in it starts with a quotation mark.
    folder = re.compile(rf"(?<!\S)(?:{'|'.join(map(re.escape, longest_first))})(?=\S)")
    name, *notes = (folder.sub("", readable(text)) for text in (data.name, *data.notes))
    return replace(data, name=name, examples=examples, notes=tuple(notes))


def _ends(files: NDArray[np.object_]) -> NDArray[np.object_]:
    """Keep what the paths do not share, and of an absolute one at most its file's own folder."""
    paths = [PurePosixPath(each).parts for each in files]
    levels = zip(*(parts[:-1] for parts in paths), strict=False)
    shared = len(list(takewhile(lambda names: len({*names}) == 1, levels)))
    ends = (
        parts[shared:][-2 if PurePath(file).is_absolute() or ".." in parts else 0 :]
        for file, parts in zip(files, paths, strict=True)
    )
    return np.array(["/".join(parts).lstrip("/") for parts in ends], object)
