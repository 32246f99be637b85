"""Columns that give the target away, judged on a sample of the training rows.

A leak cannot be proved from the data. So a column is left out only for a match that strong but
honest columns seldom reach, and one that falls just short is kept and named.
"""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats
from vicinal.base.wording import listing
from vicinal.data.dataset import Examples, Schema
from vicinal.model.formulas import compared_pair, is_within_rounding, linear_terms
from vicinal.model.split.groups import count_groups, one_row_each, renumbered
from vicinal.model.split.resemblance import ranks

_MOST_ROWS = 10_000
_MOST_CELLS = 2_000_000
_FEWEST_ROWS = 30
_FEWEST_GUESSED_WRONG = 10
_GUESSED_WRONG_FOR_A_CUT, _GROUPS_FOR_A_CUT = 60, 20
# Shares of the loss of guessing that a column may leave, if it is a leak or nearly decides.
_LEFT_BY_A_MARK, _LEFT_BY_A_CUT, _LEFT_BY_A_COMPARISON, _NEARLY = 0.04, 0.005, 0.02, 0.15
_LEFT_OF_VARIANCE, _NEARLY_OF_VARIANCE = 0.001, 0.03
_MOST_OPTIONS = 5
_BINS, _CHANCE = 5, 0.005


@dataclass(frozen=True)
class Leak:
    """Columns that determine the target, and `how`, as a phrase that follows "the target"."""

    columns: tuple[str, ...]
    how: str
    dropped: bool = False


class _Formula(NamedTuple):
    columns: Sequence[int]
    how: str
    is_exact: bool


def leaking_columns(leaks: Sequence[Leak], *, dropped: bool) -> list[str]:
    return [name for leak in leaks if leak.dropped == dropped for name in leak.columns]


def leak_caveats(leaks: Sequence[Leak], error_without: str | None = None) -> list[str]:
    """Say in one caveat which columns were left out, and in another which were kept."""
    caveats = []
    if names := leaking_columns(leaks, dropped=True):
        it, they, was, are = _pronouns(names)
        caveats.append(
            f"{_evidence([each for each in leaks if each.dropped])}, so {they} {was} left out as a "
            f"leak. If {they} {are} known at prediction time, keep {it} with "
            f"{_options('--trust', names)}"
        )
    if names := leaking_columns(leaks, dropped=False):
        it, they, _, are = _pronouns(names)
        without = f"Without {it}, the estimated error is {error_without}. " * bool(error_without)
        caveats.append(
            f"{_evidence([each for each in leaks if not each.dropped])}. The model uses {it}, so "
            f"the bound is only for rows where {they} {are} known at prediction time. {without}"
            f"To fit without {it}, give {_options('--drop', names)}"
        )
    return caveats


def _pronouns(names: Sequence[str]) -> list[str]:
    return ("it it was is" if len(names) == 1 else "them they were are").split()


def _evidence(leaks: Sequence[Leak]) -> str:
    alone = [each.columns[0] for each in leaks if len(each.columns) == 1]
    ways = [each.how for each in leaks if len(each.columns) > 1 or len(alone) == 1]
    if len(alone) > 1:
        nearly = "nearly " * any(each.how.startswith("can nearly") for each in leaks)
        ways.insert(0, f"can {nearly}be read off each of {listing(alone)}")
    return f"In the training rows, the target {', and '.join(ways)}"


def _options(flag: str, names: Sequence[str]) -> str:
    shown = " ".join(f"{flag} {shlex.quote(name)}" for name in names[:_MOST_OPTIONS])
    return shown + " and so on." * (len(names) > _MOST_OPTIONS)


def find_leaks(
    training: Examples,
    groups: NDArray[Any],
    distinct: NDArray[Any],
    schema: Schema,
    trusted: Collection[str],
    ordered: bool,
) -> tuple[Leak, ...]:
    """Look in one row for each value of `distinct`, in all columns but the `trusted` ones.

    The rows must be in random order. If they were `ordered` in time, a quantity's last value is
    close to it and no leak, so only a formula counts.
    """
    if len(schema.row_shape or ()) > 1 or len(schema.used) < 2:
        return ()
    names = [*schema.number_sources, *(column.name for column in schema.categories)]
    most = min(_MOST_ROWS, max(_MOST_CELLS // max(len(names), 1), 200))
    # Copies would vouch for any column that tells the rows apart.
    rows = one_row_each(distinct[: 10 * most])[:most]
    # Nor may a column that only tells the groups apart pass for one that tells the target.
    half = renumbered(groups[rows]) % 2 == 1
    if len(rows) < _FEWEST_ROWS or not half.any():
        return ()
    sample = training.take(rows)
    features, targets = sample.features, sample.targets
    columns = [*features.numbers.T.astype(np.float64), *features.categories.T]
    if not schema.embedder:  # A text can give the target away by being there.
        names += [column.name for column in schema.texts]
        columns += [*(features.texts == "").T]
    # The measurements of an array have no names to judge them by, and often define its labels.
    drops_measurements = (
        schema.row_shape is None and count_groups(groups[rows]) >= _GROUPS_FOR_A_CUT
    )
    may_lag = ordered and schema.target.task == "regression"
    vectors = {column.name for column in schema.vectors}
    exact: dict[str, Leak] = {}
    nearly: dict[str, Leak] = {}
    for name, column in zip(names, columns, strict=True):
        if name in trusted:
            continue
        is_judged = drops_measurements and not may_lag and name not in vectors
        is_exact, is_near = _verdict(column, targets, half, is_judged)
        if is_exact:
            exact[name] = Leak((name,), f"can be read off {name!r} alone", dropped=True)
        elif is_near:
            nearly[name] = Leak((name,), f"can nearly be read off {name!r}")
    if len(exact) == len(schema.used):  # The task is just easy.
        return ()
    leaks, taken = list(exact.values()), {*exact}
    free = {name: each for name, each in zip(names, columns, strict=True) if name not in trusted}
    if not exact and 0 < len(marks := _indicators(free, targets)) < len(schema.used):
        leaks, taken = [Leak(marks, f"can be read off {_joined(marks)} together", True)], {*marks}
    while True:
        others = [j for j in range(schema.n_numbers) if names[j] not in {*taken, *trusted}]
        formula = next(_formulas(features.numbers[:, others], targets, schema), None)
        terms = tuple(dict.fromkeys(names[others[j]] for j in formula.columns)) if formula else ()
        if not formula or len(terms) + len(taken) >= len(schema.used):
            break
        how = f"{formula.how} {_joined(terms)}" if terms[1:] else f"can be read off {terms[0]!r}"
        leaks.append(
            Leak(terms, how, drops_measurements and formula.is_exact and not vectors & {*terms})
        )
        taken |= {*terms}
    pairs = [*zip(names, columns, strict=True)]
    # With nothing else to learn from, an honest cause is likelier than a table with no use.
    if (
        exact
        and taken == {*exact}
        and not any(_copies_outcome(name, c, targets, schema) for name, c in pairs if name in exact)
    ):
        others_may_tell = any(each.name not in exact for each in schema.texts)
        if not (
            others_may_tell or _any_tells([c for name, c in pairs if name not in exact], targets)
        ):
            leaks = [replace(leak, dropped=False) for leak in leaks]
    near = [leak for name, leak in nearly.items() if name not in taken]
    return (*leaks, *near) if len(near) + len(taken) < len(schema.used) else tuple(leaks)


def _verdict(
    column: NDArray[Any], targets: NDArray[Any], half: NDArray[np.bool_], drops_measurements: bool
) -> tuple[bool, bool]:
    """Tell whether half of the rows predict the other half by this column: exactly, and nearly."""
    if targets.dtype.kind == "f":
        values = ranks(targets)
        if not (variance := values.var()):
            return False, False
        # Few rows leave gaps between the values that are looked up, but not between ranks.
        guesses = _looked_up(column, values, half)[0], ranks(column), 1 - ranks(column)
        left = min(np.mean((each - values) ** 2) for each in guesses) / variance
        return bool(left <= _LEFT_OF_VARIANCE and drops_measurements), left <= _NEARLY_OF_VARIANCE
    guessed_wrong = len(targets) - np.bincount(targets).max()
    if guessed_wrong < _FEWEST_GUESSED_WRONG:
        return False, False
    wrong = _looked_up(column, targets, half) != targets
    if wrong[0].sum() > _NEARLY * guessed_wrong:
        return False, False
    # A row at a cut between two classes is right by the value on one side of it.
    left = wrong.all(axis=0).sum() / guessed_wrong
    if _marks_a_class(column, targets):
        return bool(left <= _LEFT_BY_A_MARK), True
    enough = drops_measurements and guessed_wrong >= _GUESSED_WRONG_FOR_A_CUT
    enough |= column.dtype.kind != "f" and len(np.unique(column)) < len(column) / 10
    return bool(enough and left <= _LEFT_BY_A_CUT), True


def _copies_outcome(name: str, column: NDArray[Any], targets: NDArray[Any], schema: Schema) -> bool:
    """Recognize the target in other words, a serial number, or a cell that some outcomes fill."""
    n_values = len(np.unique(column))
    if n_values == len(column) and not (column % 1).any() and np.ptp(column) < 2 * n_values:
        return True
    if targets.dtype.kind == "f":
        return any(np.allclose(ranks(column), ranks(sign * targets)) for sign in (1, -1))
    levels = next((each.levels for each in schema.categories if each.name == name), None)
    empty = (
        np.array([not each for each in levels])[column] if levels else np.nan_to_num(column) == 0
    )
    counts = np.bincount(targets)
    return n_values <= len(counts) or bool((np.bincount(targets, empty) > 0.95 * counts).any())


def _any_tells(columns: Sequence[NDArray[Any]], targets: NDArray[Any]) -> bool:
    """Tell whether the target depends on some column, by a chi-squared test of each."""
    from scipy.stats import chi2_contingency

    def binned(values: NDArray[Any]) -> NDArray[Any]:
        is_few = len(np.unique(values)) <= _BINS or values.dtype.kind != "f"
        return renumbered(values if is_few else (ranks(values) * _BINS).astype(int))

    classes = binned(targets)

    def chance(column: NDArray[Any]) -> float:
        rows = binned(column)
        table = np.zeros((rows.max() + 1, classes.max() + 1))
        np.add.at(table, (rows, classes), 1)
        return chi2_contingency(table).pvalue

    return any(chance(column) < _CHANCE / len(columns) for column in columns)


def _indicators(columns: Mapping[str, NDArray[Any]], targets: NDArray[Any]) -> tuple[str, ...]:
    """Name columns that each flag one class, if together they tell all, as a one-hot code does."""
    if targets.dtype.kind == "f" or len(classes := np.unique(targets)) < 3:
        return ()
    flags, counts = {}, np.bincount(targets)
    for name, column in columns.items():
        values = renumbered(column)
        flagged = np.bincount(targets, values != np.bincount(values).argmax())
        best = int(flagged.argmax())
        wrong = counts[best] - 2 * flagged[best] + flagged.sum()
        if flagged[best] >= _FEWEST_GUESSED_WRONG / 2 and wrong <= _LEFT_BY_A_MARK * counts[best]:
            flags[name] = best
    # A class of more than half the rows is its flag's commonest value, and needs no flag here.
    return tuple(flags) if len({*flags.values()}) >= len(classes) - 1 else ()


def _marks_a_class(column: NDArray[Any], targets: NDArray[Any]) -> bool:
    """Tell a code, or a cell that is filled in for some outcomes only, from a measurement."""
    values = renumbered(column)
    if values.max() <= 2 * (targets.max() + 1):
        return True
    usual = _usual(renumbered(targets), values)[renumbered(targets)]
    counts = np.bincount(targets)
    return bool(((np.bincount(targets, values == usual) >= 0.95 * counts) & (counts >= 10)).any())


def _looked_up(
    column: NDArray[Any], targets: NDArray[Any], half: NDArray[np.bool_]
) -> NDArray[Any]:
    """Answer each row by the other half's nearest value, next lower one and next higher one.

    A missing cell is a value too.
    """
    places, answers = ranks(column), np.empty((3, len(targets)), targets.dtype)
    for known, asked in ((half, ~half), (~half, half)):
        values, which = np.unique(places[known], return_inverse=True)
        nearest = np.searchsorted((values[1:] + values[:-1]) / 2, places[asked])
        lower = np.searchsorted(values[1:], places[asked], "right")
        higher = np.searchsorted(values[:-1], places[asked])
        answers[:, asked] = _usual(which, targets[known])[[nearest, lower, higher]]
    return answers


def _usual(which: NDArray[np.intp], targets: NDArray[Any]) -> NDArray[Any]:
    """Give the mean value, or the commonest class, for each number in `which`."""
    if targets.dtype.kind == "f":
        return np.bincount(which, targets) / np.bincount(which)
    n_classes = targets.max() + 1
    pairs, counts = np.unique(which * n_classes + targets, return_counts=True)
    pairs = pairs[np.argsort(-counts, kind="stable")]
    return pairs[np.unique(pairs // n_classes, return_index=True)[1]] % n_classes


def _formulas(numbers: Floats, targets: NDArray[Any], schema: Schema) -> Iterator[_Formula]:
    classes, numbers = schema.target.classes, numbers.astype(np.float64)
    if len(classes) == 2:
        if pair := compared_pair(numbers, targets == 1, _LEFT_BY_A_COMPARISON):
            yield _Formula(pair, "follows from comparing", True)
        return
    try:
        values = np.array(classes, np.float64)[targets] if classes else targets
    except ValueError:  # The classes are words.
        return
    if terms := linear_terms(numbers, values):
        yield _Formula(terms, "is a weighted sum of", is_within_rounding(numbers[:, terms], values))
    with np.errstate(divide="ignore", invalid="ignore"):
        logarithms, log_values = np.log(np.abs(numbers)), np.log(np.abs(values))
    if terms := linear_terms(logarithms, log_values):
        is_exact = is_within_rounding(logarithms[:, terms], log_values, np.abs(values))
        yield _Formula(terms, "is a product or ratio of", is_exact)


def _joined(names: Sequence[str]) -> str:
    *first, last = map(repr, names)
    return f"{', '.join(first)} and {last}" if first else last
