"""Columns that give the target away, judged on up to 10,000 distinct training rows.

A leak cannot be proved from the data. So a column is left out only for a match that strong but
honest columns seldom reach: looked up from half of the rows, a code leaves at most 4% of guessing's
mistakes on the other half, and a measurement 0.5%. A one-hot code of the classes, a comparison of
two columns, and a weighted sum, product or ratio of up to five count too. A column that leaves up
to 15% is kept and named. Pictures and the words of a text are not checked.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vicinal.base.arrays import Array, Floats, Mask
from vicinal.base.wording import listing, option
from vicinal.data.dataset import Examples, Schema
from vicinal.model.split.groups import (
    count_groups,
    one_row_each,
    percentile_ranks,
    renumbered,
    usual_values,
)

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

# Short formulas that compute the target from a few number columns.
_MOST_COLUMNS = 60
_MOST_TERMS = 5
_ROWS_PER_COLUMN = 3
_FEWEST_FOR_A_FORMULA = 20
_LEFT_BY_A_FORMULA = 1e-4
_LEAST_MISFIT = 1e-5
_RIDGE = 1e-11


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
    for dropped in (True, False):
        if not (names := leaking_columns(leaks, dropped=dropped)):
            continue
        it, it_is = ("it", "it is") if len(names) == 1 else ("them", "they are")
        if dropped:
            advice = (
                f"The model leaves {it} out as a leak. If {it_is} known at prediction time, give"
            )
        else:
            without = f"Without {it}, the estimated error is {error_without}. "
            advice = f"The model uses {it}, so the bound assumes {it_is} known at prediction time. "
            advice += f"{without if error_without else ''}To leave {it} out, give"
        shown = option("trust" if dropped else "drop", names[:_MOST_OPTIONS])
        more = " and so on." * (len(names) > _MOST_OPTIONS)
        evidence = _evidence([each for each in leaks if each.dropped == dropped])
        caveats.append(f"{evidence}. {advice} {shown}{more}")
    return caveats


def _evidence(leaks: Sequence[Leak]) -> str:
    alone = [each.columns[0] for each in leaks if len(each.columns) == 1]
    ways = [each.how for each in leaks if len(each.columns) > 1 or len(alone) == 1]
    if len(alone) > 1:
        nearly = "nearly " * any(each.how.startswith("can nearly") for each in leaks)
        ways.insert(0, f"can {nearly}be read off each of {listing(alone)}")
    return f"The target {', and '.join(ways)}"


def find_leaks(
    training: Examples,
    groups: Array,
    distinct: Array,
    schema: Schema,
    trusted: Collection[str],
    ordered: bool,
) -> tuple[Leak, ...]:
    """Look in one row for each value of `distinct`, in all columns but the `trusted` ones.

    The rows must be in random order. If they were `ordered` in time, a quantity's last value is
    close to it and no leak, so only a formula counts.
    """
    if schema.is_multidimensional or len(schema.used) < 2:
        return ()
    names = [*schema.number_sources, *(column.name for column in schema.categories)]
    most = min(_MOST_ROWS, max(_MOST_CELLS // max(len(names), 1), 200))
    # Among copies, any column that tells the rows apart would seem to tell the target.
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
    can_judge = schema.row_shape is None and count_groups(groups[rows]) >= _GROUPS_FOR_A_CUT
    droppable = {*names} - {each.name for each in schema.vectors} if can_judge else set()
    may_lag = ordered and schema.target.task == "regression"
    exact: dict[str, Leak] = {}
    nearly: dict[str, Leak] = {}
    for name, column in zip(names, columns, strict=True):
        if name in trusted:
            continue
        is_exact, is_near = _predicts_target(
            column, targets, half, name in droppable and not may_lag
        )
        if is_exact:
            exact[name] = Leak((name,), f"can be read off {name!r} alone", dropped=True)
        elif is_near:
            nearly[name] = Leak((name,), f"can nearly be read off {name!r}")
    if len(exact) == len(schema.used):  # The task is just easy.
        return ()
    leaks = list(exact.values())
    free = {name: each for name, each in zip(names, columns, strict=True) if name not in trusted}
    if not exact and 0 < len(marks := _indicators(free, targets)) < len(schema.used):
        leaks = [Leak(marks, f"can be read off {_joined(marks)} together", True)]
    taken = {name for leak in leaks for name in leak.columns}
    while (leak := _formula_leak(sample, schema, {*taken, *trusted})) is not None:
        if len(leak.columns) + len(taken) >= len(schema.used):
            break
        leaks.append(replace(leak, dropped=leak.dropped and {*leak.columns} <= droppable))
        taken |= {*leak.columns}
    if exact and taken == {*exact} and _may_be_causes(taken, names, columns, targets, schema):
        leaks = [replace(leak, dropped=False) for leak in leaks]
    near = [leak for name, leak in nearly.items() if name not in taken]
    return (*leaks, *near) if len(near) + len(taken) < len(schema.used) else tuple(leaks)


def _may_be_causes(
    found: set[str], names: list[str], columns: list[Array], targets: Array, schema: Schema
) -> bool:
    """With nothing else to learn from, an honest cause is likelier than a table with no use."""
    pairs = [*zip(names, columns, strict=True)]
    return not (
        any(_copies_outcome(name, each, targets, schema) for name, each in pairs if name in found)
        or any(text.name not in found for text in schema.texts)
        or _depends_on_any([each for name, each in pairs if name not in found], targets)
    )


def _predicts_target(
    column: Array, targets: Array, half: Mask, drops_measurements: bool
) -> tuple[bool, bool]:
    """Tell whether half of the rows predict the other half by this column: exactly, and nearly."""
    if targets.dtype.kind == "f":
        values = percentile_ranks(targets)
        if not (variance := values.var()):
            return False, False
        # Few rows leave gaps between the values that are looked up, but not between ranks.
        ranks = percentile_ranks(column)
        guesses = _looked_up(column, values, half)[0], ranks, 1 - ranks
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


def _copies_outcome(name: str, column: Array, targets: Array, schema: Schema) -> bool:
    """Recognize the target in other words, a serial number, or a cell that some outcomes fill."""
    n_values = len(np.unique(column))
    if n_values == len(column) and not (column % 1).any() and np.ptp(column) < 2 * n_values:
        return True
    if targets.dtype.kind == "f":
        ranks = percentile_ranks(column)
        return any(np.allclose(ranks, percentile_ranks(sign * targets)) for sign in (1, -1))
    levels = next((each.levels for each in schema.categories if each.name == name), None)
    empty = (np.array(levels, object) == "")[column] if levels else np.nan_to_num(column) == 0
    counts = np.bincount(targets)
    return n_values <= len(counts) or bool((np.bincount(targets, empty) > 0.95 * counts).any())


def _depends_on_any(columns: Sequence[Array], targets: Array) -> bool:
    """Tell whether the target depends on some column, by a chi-squared test of each."""
    from scipy.stats.contingency import chi2_contingency, crosstab

    def binned(values: Array) -> Array:
        is_few = len(np.unique(values)) <= _BINS or values.dtype.kind != "f"
        return renumbered(values if is_few else (percentile_ranks(values) * _BINS).astype(int))

    classes = binned(targets)
    tables = (crosstab(binned(column), classes).count for column in columns)
    return any(chi2_contingency(table).pvalue < _CHANCE / len(columns) for table in tables)


def _indicators(columns: Mapping[str, Array], targets: Array) -> tuple[str, ...]:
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


def _marks_a_class(column: Array, targets: Array) -> bool:
    """Tell a code, or a cell that is filled in for some outcomes only, from a measurement."""
    values = renumbered(column)
    if values.max() <= 2 * (targets.max() + 1):
        return True
    usual, counts = usual_values(values, targets)[renumbered(targets)], np.bincount(targets)
    return bool(((np.bincount(targets, values == usual) >= 0.95 * counts) & (counts >= 10)).any())


def _looked_up(column: Array, targets: Array, half: Mask) -> Array:
    """Answer each row by the other half's nearest value, next lower one and next higher one.

    A missing cell is a value too.
    """
    places, answers = percentile_ranks(column), np.empty((3, len(targets)), targets.dtype)
    for known, asked in ((half, ~half), (~half, half)):
        values, which = np.unique(places[known], return_inverse=True)
        nearest = np.searchsorted((values[1:] + values[:-1]) / 2, places[asked])
        lower = np.searchsorted(values[1:], places[asked], "right")
        higher = np.searchsorted(values[:-1], places[asked])
        answers[:, asked] = usual_values(targets[known], which)[[nearest, lower, higher]]
    return answers


def _formula_leak(sample: Examples, schema: Schema, skipped: set[str]) -> Leak | None:
    """Find a few number columns from which the target can be computed."""
    names, classes, targets = schema.number_sources, schema.target.classes, sample.targets
    others = [j for j, name in enumerate(names) if name not in skipped]
    numbers = sample.features.numbers[:, others].astype(np.float64)

    def leak(terms: list[int], how: str, is_exact: bool) -> Leak:
        found = tuple(dict.fromkeys(names[others[j]] for j in terms))
        return Leak(found, f"{how if found[1:] else 'can be read off'} {_joined(found)}", is_exact)

    if len(classes) == 2:
        pair = _compared_pair(numbers, targets == 1)
        return leak(pair, "follows from comparing", True) if pair else None
    try:
        values = np.array(classes, np.float64)[targets] if classes else targets
    except ValueError:  # The classes are words.
        return None
    if terms := _linear_terms(numbers, values):
        return leak(terms, "is a weighted sum of", _is_within_rounding(numbers[:, terms], values))
    with np.errstate(divide="ignore", invalid="ignore"):
        logarithms, log_values = np.log(np.abs(numbers)), np.log(np.abs(values))
    if terms := _linear_terms(logarithms, log_values):
        is_exact = _is_within_rounding(logarithms[:, terms], log_values, np.abs(values))
        return leak(terms, "is a product or ratio of", is_exact)
    return None


def _linear_terms(numbers: Floats, values: Floats) -> list[int]:
    """Find a few columns of which `values` is a weighted sum, up to rounding, or else none.

    It fits all columns and then removes the needless ones. Adding columns one by one would miss
    a small difference of two large ones.
    """
    numbers, values = numbers[np.isfinite(values)], values[np.isfinite(values)]
    finite = np.isfinite(numbers)
    # Columns with gaps are welcome while half of the rows stay complete.
    columns = np.argsort(-finite.sum(axis=0), kind="stable")
    complete = np.logical_and.accumulate(finite[:, columns], axis=1).sum(axis=0)
    columns = columns[complete >= len(values) / 2]
    rows = finite[:, columns].all(axis=1)
    if np.count_nonzero(rows) < _FEWEST_FOR_A_FORMULA or not len(columns):
        return []
    x, y = _standardized(numbers[rows][:, columns]), _standardized(values[rows])
    most = min(_MOST_COLUMNS, len(y) // _ROWS_PER_COLUMN)
    kept = np.argsort(-np.abs(y @ x), kind="stable")[:most]
    terms, weights = _needed_terms(x[:, kept], y)
    if not 0 < len(terms) <= _MOST_TERMS:
        return []
    # One huge row can hold nearly all of the variance, so the usual row must fit as well.
    misfit = np.median(np.abs(x[:, kept[terms]] @ weights - y))
    usual = np.median(np.abs(np.unique(y) - np.median(y)))
    return sorted(columns[kept[terms]].tolist()) if misfit < _LEFT_BY_A_FORMULA**0.5 * usual else []


def _is_within_rounding(numbers: Floats, values: Floats, originals: Floats | None = None) -> bool:
    """Tell an identity from a close fit, by whether the usual misfit is within one rounding step.

    `values` may be the logarithms of some `originals`, which are what was rounded.
    """
    rows = np.isfinite(values) & np.isfinite(numbers).all(axis=1)
    x, y = _standardized(numbers[rows]), _standardized(values[rows])
    misfits = np.abs(x @ np.linalg.lstsq(x, y)[0] - y)
    rounded = (values if originals is None else originals)[rows]
    # A step of the target, as a share of the spread of the values.
    step = np.diff(np.unique(rounded)).min() / np.ptp(values[rows]) * np.ptp(y)
    return bool(np.median(misfits - step / (1 if originals is None else rounded)) <= _LEAST_MISFIT)


def _compared_pair(numbers: Floats, positive: Mask) -> list[int]:
    """Find two columns whose order tells the class, but for a small share of the rarer one."""
    rarer = min(np.count_nonzero(positive), np.count_nonzero(~positive))
    if rarer < _FEWEST_FOR_A_FORMULA:
        return []
    numbers = numbers[:, :_MOST_COLUMNS]
    for first, column in enumerate(numbers.T):
        wrong = np.count_nonzero((column[:, None] > numbers) != positive[:, None], axis=0)
        wrong = np.minimum(wrong, len(positive) - wrong)
        if wrong.min() <= _LEFT_BY_A_COMPARISON * rarer:
            return sorted([first, int(wrong.argmin())])
    return []


def _needed_terms(x: Floats, y: Floats) -> tuple[list[int], Floats]:
    gram, moments = x.T @ x / len(y) + _RIDGE * np.eye(x.shape[1]), y @ x / len(y)
    terms = list(range(x.shape[1]))
    best: tuple[list[int], Floats] = [], np.empty(0)
    while terms:
        inverse = np.linalg.inv(gram[np.ix_(terms, terms)])
        weights = inverse @ moments[terms]
        if np.mean((x[:, terms] @ weights - y) ** 2) > _LEFT_BY_A_FORMULA:
            break
        best = terms.copy(), weights
        terms.pop(int(np.argmin(weights**2 / np.diag(inverse))))
    return best


def _standardized(values: Floats) -> Floats:
    values = values / np.maximum(np.abs(values).max(axis=0), np.finfo(np.float64).tiny)
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)


def _joined(names: Sequence[str]) -> str:
    *first, last = map(repr, names)
    return f"{', '.join(first)} and {last}" if first else last
