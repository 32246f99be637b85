"""Columns that give the target away, judged on a sample of the training rows.

A leak cannot be proved from the data. So a column is left out only for a match that strong but
honest columns seldom reach, and one that falls just short is kept and named.
"""

import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Examples, Schema
from vicinal.data.spelling import listing
from vicinal.model.formulas import compared_pair, linear_terms
from vicinal.model.split.groups import count_groups, one_row_each, renumbered
from vicinal.model.split.resemblance import Floats, ranks

_MOST_ROWS = 10_000
_MOST_CELLS = 2_000_000
_FEWEST_ROWS = 30
_FEWEST_GUESSED_WRONG = 10
_GUESSED_WRONG_FOR_A_CUT, _GROUPS_FOR_A_CUT = 60, 20
# Shares of the loss of guessing that a column may leave, if it is a leak or nearly decides.
_LEFT_BY_A_MARK, _LEFT_BY_A_CUT, _LEFT_BY_A_COMPARISON, _NEARLY = 0.04, 0.005, 0.02, 0.15
_LEFT_OF_VARIANCE, _NEARLY_OF_VARIANCE = 0.001, 0.03
_MOST_OPTIONS = 5


@dataclass(frozen=True)
class Leak:
    """Columns that determine the target, and `how`, as a phrase that follows "the target"."""

    columns: tuple[str, ...]
    how: str
    dropped: bool = False


def leaking_columns(leaks: Sequence[Leak], *, dropped: bool) -> list[str]:
    return [name for leak in leaks if leak.dropped == dropped for name in leak.columns]


def leak_caveats(leaks: Sequence[Leak], error_without: str | None = None) -> list[str]:
    """Say in one caveat which columns were left out, and in another which were kept."""
    caveats = []
    if names := leaking_columns(leaks, dropped=True):
        it, was = ("it", "was") if len(names) == 1 else ("they", "were")
        caveats.append(
            f"{_evidence([each for each in leaks if each.dropped])}, so {it} {was} left out as a "
            f"leak. To keep what is known before the target is, give {_options('--trust', names)}"
        )
    if names := leaking_columns(leaks, dropped=False):
        it, are = ("it", "that is") if len(names) == 1 else ("them", "those are")
        without = f"Without {it}, the estimated error is {error_without}. " * bool(error_without)
        caveats.append(
            f"{_evidence([each for each in leaks if not each.dropped])}. The model uses {it}, so "
            f"it works only where {are} known before the target is. {without}To fit without {it}, "
            f"give {_options('--drop', names)}"
        )
    return caveats


def _evidence(leaks: Sequence[Leak]) -> str:
    alone = [each.columns[0] for each in leaks if len(each.columns) == 1]
    ways = [each.how for each in leaks if len(each.columns) > 1 or len(alone) == 1]
    if len(alone) > 1:
        ways.insert(
            0, f"can {'' if leaks[0].dropped else 'nearly '}be read off each of {listing(alone)}"
        )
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
) -> tuple[Leak, ...]:
    """Look in one row for each value of `distinct`, in all columns but the `trusted` ones.

    The rows must be in random order.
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
    exact: dict[str, Leak] = {}
    nearly: dict[str, Leak] = {}
    for name, column in zip(names, columns, strict=True):
        if name in trusted:
            continue
        is_exact, is_near = _verdict(column, targets, half, drops_measurements)
        if is_exact:
            exact[name] = Leak((name,), f"can be read off {name!r} alone", dropped=True)
        elif is_near:
            nearly[name] = Leak((name,), f"can nearly be read off {name!r}")
    if len(exact) == len(schema.used):  # The task is just easy.
        return ()
    leaks, taken = list(exact.values()), {*exact}
    while True:
        others = [j for j in range(schema.n_numbers) if names[j] not in {*taken, *trusted}]
        positions, how = next(_formulas(features.numbers[:, others], targets, schema), ((), ""))
        terms = tuple(dict.fromkeys(names[others[j]] for j in positions))
        if not terms or len(terms) + len(taken) >= len(schema.used):
            break
        leaks.append(Leak(terms, f"{how} {_joined(terms)}", drops_measurements))
        taken |= {*terms}
    near = [leak for name, leak in nearly.items() if name not in taken]
    return (*leaks, *near) if len(near) + len(taken) < len(schema.used) else tuple(leaks)


def _verdict(
    column: NDArray[Any], targets: NDArray[Any], half: NDArray[np.bool_], drops_measurements: bool
) -> tuple[bool, bool]:
    """Tell whether half of the rows predict the other half by this column: exactly, and nearly."""
    if targets.dtype.kind == "f":
        values = ranks(targets)
        left = np.mean((_looked_up(column, values, half)[0] - values) ** 2) / (
            values.var() or np.nan
        )
        # Few rows leave gaps between the values that are looked up.
        exact = left <= _LEFT_OF_VARIANCE + 100 / len(values) ** 2
        return bool(exact and drops_measurements), bool(left <= _NEARLY_OF_VARIANCE)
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
    return bool(enough and left <= _LEFT_BY_A_CUT), True


def _marks_a_class(column: NDArray[Any], targets: NDArray[Any]) -> bool:
    """Tell a code, or a cell that is filled in for some outcomes only, from a measurement."""
    values = renumbered(column)
    if column.dtype.kind != "f" and values.max() < len(values) / 10:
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


def _formulas(
    numbers: Floats, targets: NDArray[Any], schema: Schema
) -> Iterator[tuple[Sequence[int], str]]:
    classes, numbers = schema.target.classes, numbers.astype(np.float64)
    if len(classes) == 2:
        if pair := compared_pair(numbers, targets == 1, _LEFT_BY_A_COMPARISON):
            yield pair, "follows from comparing"
        return
    try:
        values = np.array(classes, np.float64)[targets] if classes else targets
    except ValueError:  # The classes are words.
        return
    if terms := linear_terms(numbers, values):
        yield terms, "is a weighted sum of"
    with np.errstate(divide="ignore", invalid="ignore"):
        logarithms, log_values = np.log(np.abs(numbers)), np.log(np.abs(values))
    if terms := linear_terms(logarithms, log_values):
        yield terms, "is a product or ratio of"


def _joined(names: Sequence[str]) -> str:
    *first, last = map(repr, names)
    return f"{', '.join(first)} and {last}" if first else last
