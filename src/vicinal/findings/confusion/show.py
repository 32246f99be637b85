"""Each class's error, and the confusion matrix."""

from collections.abc import Iterator, Sequence

import numpy as np

from vicinal.base.arrays import Integers
from vicinal.base.wording import counted, exact_percent, option, percent
from vicinal.findings.confusion.measure import METHOD, ClassErrors, Confusion, class_errors
from vicinal.findings.finding import Finding
from vicinal.findings.wording import because, guaranteed, table, unit_of
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Guarantee
from vicinal.render.charts import PALETTE, WIDTH, Chart, chart, ranked_bars
from vicinal.render.page.content import Block, Plot, Statement, TableBlock
from vicinal.render.text import IN_A_TABLE, ON_AN_AXIS, in_words, quoted, short, short_names

_FEWEST_BARS, _MOST_BARS = 5, 12
# A bound for all classes that is higher than this tells the reader nothing.
_USELESS_BOUND = 0.9
_FEW_ROWS = 10
_NOTABLE = 0.02
_MOST_FALSE_POSITIVES = 0.5
_MOST_UNFOLDED, _MOST_IN_A_MATRIX = 6, 30


def advice(record: Confusion, fitted: Fitted) -> Iterator[str]:
    unit = unit_of(fitted)
    if record.neglected and fitted.predictor.decision is None:  # which misses some on purpose
        worst = next(each for each in record.classes if each.label == record.neglected[0])
        # A long name would be cut short, and could then not be typed.
        name = worst.label if short(worst.label) == str(worst.label) else "CLASS"
        refit = (
            f"To trade misses for false positives, fit again with "
            f"{option('min_recall', {name: 0.9})}, {option('costs', {name: 5})} or "
            f"{option('class_weight', 'balanced')}."
        )
        yield (
            f"The model misses an estimated {percent(worst.error or 0)} of the minority class "
            f"{quoted(worst.label)}. {f'Add {unit}s of that class.' if fitted.balanced else refit}"
        )
    if (recall := fitted.evaluation.recall) and recall.false_alarms > _MOST_FALSE_POSITIVES:
        yield (
            f"To reach this recall, the model flags an estimated {percent(recall.false_alarms)} of "
            f"the other {unit}s. Ask for a lower one, or add {unit}s of {quoted(recall.label)}."
        )
    if record.unknown_rows >= _NOTABLE * record.rows:
        yield (
            f"Add training {unit}s of the classes that occur only in the test. They make up "
            f"{percent(record.unknown_rows / record.rows)} of it."
        )


def blocks(record: Confusion, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    guarantee, unit = fitted.evaluation.guarantee, unit_of(fitted)
    if record.withheld:
        yield Statement(f"No errors by class can be given, {because(record.withheld, fitted)}.")
        return
    ranked = sorted(record.classes, key=lambda c: (not c.rows, -(c.error or 0), -c.rows))
    if tested := [each for each in ranked if each.rows]:
        yield _miss_rates(tested, guarantee)
    if guarantee.warnings:
        yield Statement("No class has a bound. See the warning at the top.")
    elif (bound := record.worst_bound) is not None and bound < _USELESS_BOUND:
        claim = f"no class has a miss rate above {percent(bound, upward=True)}"
        yield Statement(guaranteed(claim, guarantee), "Guarantee")
    if untested := [quoted(each.label) for each in ranked if not each.rows]:
        names = in_words(untested, 5)
        yield Statement(f"For lack of test {unit}s, nothing is known of the error on {names}.")
    if record.unknown_rows:
        yield Statement(
            f"The test has {counted(record.unknown_rows, unit)} of classes that do not occur in "
            "training. The model can never get those right."
        )
    yield from _confusions(record, unit)
    yield _class_table(ranked, unit)


def _miss_rates(tested: list[ClassErrors], guarantee: Guarantee) -> Plot:
    shown, worst, unit = tested, tested[0], guarantee.unit
    text = f"No test {unit} of a known class was missed."
    if worst.missed:
        text = (
            f"The highest miss rate is {percent(worst.error or 0)}, for {quoted(worst.label)}: "
            f"{worst.missed:,} of {counted(worst.rows, f'test {unit}')}."
        )
    if len(tested) > _MOST_BARS:
        shown = tested[: np.clip(sum(c.missed > 0 for c in tested), _FEWEST_BARS, _MOST_BARS)]
        which = "the worst " * bool(worst.missed) + str(len(shown))
        text += f" The chart shows {which} of {len(tested):,} tested classes."
    few = sum(each.rows < _FEW_ROWS for each in shown)
    if worst.missed and len(tested) > 2 and 2 * few > len(shown):
        text += f" Most of these classes have few test {unit}s, so their order is largely chance."
    figure = ranked_bars(
        _names(shown, ON_AN_AXIS),
        [each.error or 0 for each in shown],
        "Miss rate (1 - recall)",
        [each.bound for each in shown],
        ("Estimate", f"{exact_percent(guarantee.confidence)} upper bound, per class"),
    )
    return Plot(figure, text)


def _class_table(ranked: list[ClassErrors], unit: str) -> TableBlock:
    rows = (
        [
            name,
            f"{each.training_rows:,}",
            f"{each.rows:,}",
            "untested" if each.error is None else percent(each.error),
            "" if each.bound is None else percent(each.bound, upward=True),
            percent((each.rows - each.missed) / each.answered) if each.answered else "",
        ]
        for name, each in zip(_names(ranked, IN_A_TABLE), ranked, strict=True)
    )
    header = [
        "Class",
        f"Training {unit}s",
        f"Test {unit}s",
        "Miss rate",
        "Upper bound",
        "Precision",
    ]
    return table("Each class's estimates and bound, worst first", header, rows, total=len(ranked))


def _confusions(record: Confusion, unit: str) -> Iterator[Block]:
    """The confusion matrix: a table for a few classes, a chart for dozens, and else a list."""
    count = len(record.classes)
    mistakes = [pair for pair in record.pairs if pair.true not in (None, pair.predicted)]
    if mistakes and count > 2:
        first, total = mistakes[0], sum(pair.rows for pair in mistakes)
        is_tied = len(mistakes) > 1 and mistakes[1].rows == first.rows
        text = (
            f"{'One of the most common mistakes' if is_tied else 'The most common mistake'} was to "
            f"predict {quoted(first.predicted)} for {quoted(first.true)}: {first.rows:,} of "
            f"{counted(total, 'mistake')} between known classes."
        )
        if _MOST_UNFOLDED < count <= _MOST_IN_A_MATRIX:
            yield Plot(_matrix_chart(record), f"{text} Each square's area shows a mistake's count.")
        else:
            yield Statement(text, "Estimate")
    if count <= _MOST_IN_A_MATRIX:
        names = _names(record.classes, ON_AN_AXIS)
        lines = zip(
            names + ["(not in training)"] * bool(record.unknown_rows), _matrix(record), strict=False
        )
        rows = ([name, *(f"{cell:,}" for cell in cells)] for name, cells in lines)
        caption = "Confusion matrix: true class (down) and prediction (across)"
        yield table(caption, ["True class", *names], rows, folded=count > _MOST_UNFOLDED)
    if mistakes and count > _MOST_UNFOLDED:
        labels = [each.label for each in record.classes]
        named: dict[object, str] = dict(zip(labels, short_names(labels, IN_A_TABLE), strict=True))
        rows = ([named[each.true], named[each.predicted], f"{each.rows:,}"] for each in mistakes)
        header = ["True class", "Prediction", f"Test {unit}s"]
        yield table("Confusions, most common first", header, rows, total=len(mistakes), names=2)


def _names(classes: Sequence[ClassErrors], longest: int) -> list[str]:
    return short_names([each.label for each in classes], longest)


def _matrix(record: Confusion) -> Integers:
    """True classes down and predictions across. The last row is for unknown classes."""
    places = {each.label: place for place, each in enumerate(record.classes)}
    counts = np.zeros((len(places) + 1, len(places)), np.int64)
    for pair in record.pairs:
        counts[-1 if pair.true is None else places[pair.true], places[pair.predicted]] = pair.rows
    return counts


def _matrix_chart(record: Confusion) -> Chart:
    """Leave out the right answers, which would dwarf the mistakes."""
    counts, names = _matrix(record)[:-1], _names(record.classes, 14)
    np.fill_diagonal(counts, 0)
    (true, answered), count, longest = counts.nonzero(), len(names), max(map(len, names))
    side = (290 - 4.5 * longest) / count
    with chart(WIDTH, 4.6) as figure:
        axes = figure.subplots()
        areas = counts[true, answered] / counts.max() * (0.9 * side) ** 2
        axes.scatter(answered, true, areas, color=PALETTE[2], marker="s", lw=0, rasterized=True)
        axes.set_xticks(range(count), names, size=8, rotation=90 * (5.5 * longest > side))
        axes.set_yticks(range(count), names, size=8)
        axes.set(xlabel="Predicted class", ylabel="True class")
        axes.set(xlim=(-0.6, count - 0.4), ylim=(count - 0.4, -0.6))
        axes.tick_params(bottom=False, left=False)
    return figure


FINDING = Finding(
    "confusion",
    "Errors by class",
    class_errors,
    blocks,
    METHOD,
    advice=advice,
    urgency=7,
    subject="answers",
)
