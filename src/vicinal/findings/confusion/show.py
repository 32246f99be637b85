"""Each class's error, and which classes are taken for which."""

from collections.abc import Iterator

import numpy as np

from vicinal.base.arrays import Integers
from vicinal.base.wording import counted, exact_percent, option, percent
from vicinal.findings.confusion.measure import ClassErrors, Confusion, Pair, class_errors
from vicinal.findings.finding import Finding
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Guarantee, group_column
from vicinal.render.charts import PALETTE, WIDTH, Chart, chart, ranked_bars
from vicinal.render.page.content import Block, Method, Plot, Statement, TableBlock
from vicinal.render.text import IN_A_TABLE, ON_AN_AXIS, in_words, quoted, short, short_names

_FEWEST_BARS, _MOST_BARS, _MOST_LISTED = 5, 12, 300
# A bound for all classes that is higher than this tells the reader nothing.
_TELLING = 0.9
_THIN = 10
_NOTABLE = 0.02
_MOST_FALSE_ALARMS = 0.5
_MOST_IN_THE_OPEN, _MOST_IN_A_MATRIX = 6, 30
_COMMONEST = 8
_UNKNOWN = "(not in training)"


def advice(record: Confusion, fitted: Fitted) -> list[str]:
    unit, steps = fitted.evaluation.guarantee.unit, []
    if record.neglected and fitted.predictor.decision is None:  # which misses some on purpose
        worst = next(each for each in record.classes if each.label == record.neglected[0])
        missed = (
            f"The model misses an estimated {percent(worst.error or 0)} of the rarer class "
            f"{quoted(worst.label)}."
        )
        cure = f"Add training {unit}s of that class."
        if not fitted.balanced:
            # A long name would be cut short, and could then not be typed.
            name = worst.label if short(worst.label) == str(worst.label) else "CLASS"
            cure = (
                f"To trade misses for false alarms, fit again with "
                f"{option('min_recall', {name: 0.9})} or {option('costs', {name: 5})}. To count "
                f"all classes equally, give {option('class_weight', 'balanced')}."
            )
        steps.append(f"{missed} {cure}")
    if (recall := fitted.evaluation.recall) and recall.false_alarms > _MOST_FALSE_ALARMS:
        steps.append(
            f"This recall takes flagging an estimated {percent(recall.false_alarms)} of the other "
            f"{unit}s. Ask for a lower one, or add {unit}s of {quoted(recall.label)}."
        )
    if record.unknown_rows >= _NOTABLE * record.rows:
        steps.append(
            f"Add training {unit}s of the classes that occur only in the test. They make up "
            f"{percent(record.unknown_rows / record.rows)} of it."
        )
    return steps


def blocks(record: Confusion, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    guarantee = fitted.evaluation.guarantee
    unit = guarantee.unit
    if record.withheld:
        yield Statement(
            f"No class's error can be given, since the model was trained on the test {unit}s."
        )
        return
    ranked = sorted(
        record.classes, key=lambda each: (not each.rows, -(each.error or 0), -each.rows)
    )
    if tested := [each for each in ranked if each.rows]:
        yield _plot(tested, guarantee)
    if record.worst_bound is not None and record.worst_bound < _TELLING:
        yield Statement(_worst_bound(record.worst_bound, guarantee), "Guarantee")
    if untested := [quoted(each.label) for each in ranked if not each.rows]:
        yield Statement(
            f"No test {unit} belongs to {len(untested):,} of the {len(ranked):,} classes, so "
            f"nothing is known of the error on {in_words(untested, 5)}."
        )
    if record.unknown_rows:
        yield Statement(
            f"The test has {counted(record.unknown_rows, unit)} of classes that do not occur in "
            "training. The model can never get those right."
        )
    yield from _confusions(record, unit)
    yield _table(ranked, unit)
    yield Method(list(_method(fitted)))


def _plot(tested: list[ClassErrors], guarantee: Guarantee) -> Plot:
    shown, unit = tested, guarantee.unit
    if len(tested) > _MOST_BARS:
        flawed = sum(each.missed > 0 for each in tested)
        shown = tested[: min(max(flawed, _FEWEST_BARS), _MOST_BARS)]
    figure = ranked_bars(
        short_names([each.label for each in shown], ON_AN_AXIS),
        [each.error or 0 for each in shown],
        f"Share of the class's {unit}s missed",
        [each.bound for each in shown],
        ("Estimate", f"Bound ({exact_percent(guarantee.confidence)}, singly)"),
    )
    return Plot(figure, " ".join(_conclusion(tested, len(shown), unit)))


def _conclusion(tested: list[ClassErrors], shown: int, unit: str) -> Iterator[str]:
    worst, best = tested[0], tested[-1]
    if not worst.missed:
        yield f"No test {unit} of a known class was missed."
    elif worst.error == best.error:
        yield f"The model missed {percent(worst.error or 0)} of each tested class."
    else:
        yield (
            f"The model did worst on {quoted(worst.label)}, missing {worst.missed:,} of "
            f"{counted(worst.rows, f'test {unit}')} ({percent(worst.error or 0)})."
        )
        flawless = sum(not each.missed for each in tested)
        if flawless > 1:
            yield f"It missed none in {flawless:,} of the {len(tested):,} tested classes."
        else:
            yield f"It did best on {quoted(best.label)}, missing {percent(best.error or 0)}."
    if shown < len(tested):
        yield f"{'The worst ' * bool(worst.missed)}{shown} of {len(tested):,} classes are shown."
    if len(tested) > 2 and 2 * sum(each.rows < _THIN for each in tested[:shown]) > shown:
        yield f"Most have under {_THIN} test {unit}s, so their order is largely chance."


def _worst_bound(bound: float, guarantee: Guarantee) -> str:
    opening = f"With {exact_percent(guarantee.confidence)} confidence"
    most = percent(bound, upward=True)
    grouped = f" in a group{group_column(guarantee)}" * guarantee.by_group
    if guarantee.scope == "test_period":
        claim = (
            f"no class's chance of being missed{grouped} averaged more than {most} over the test "
            f"period. Nothing is promised for later {guarantee.unit}s"
        )
    else:
        grouped += ", on average" * bool(grouped)
        claim = (
            f"no class has more than {most} of its new {guarantee.unit}s missed{grouped}, if "
            f"{guarantee.assumes}"
        )
    return f"{opening}, {claim}."


def _table(ranked: list[ClassErrors], unit: str) -> TableBlock:
    shown = ranked[:_MOST_LISTED]
    names = short_names([each.label for each in shown], IN_A_TABLE)
    which = (
        "Each class" if shown == ranked else f"The worst {len(shown)} of {len(ranked):,} classes"
    )
    header = ["Class", f"Training {unit}s", f"Test {unit}s", "Missed (estimate)"]
    header += ["At most (bound)", "Right when answered (estimate)"]
    rows = [[name, *_figures(each)] for name, each in zip(names, shown, strict=True)]
    return TableBlock(f"{which}, worst first", header, rows, numeric=range(1, 6), folded=True)


def _figures(each: ClassErrors) -> list[str]:
    right = each.rows - each.missed
    return [
        f"{each.training_rows:,}",
        f"{each.rows:,}",
        "untested" if each.error is None else percent(each.error),
        "no bound" if each.bound is None else percent(each.bound, upward=True),
        percent(right / each.answered) if each.answered else "never answered",
    ]


def _method(fitted: Fitted) -> Iterator[str]:
    guarantee = fitted.evaluation.guarantee
    unit = guarantee.unit
    yield (
        f"The counts cover all test {unit}s. A class that is singled out for doing worst tends to "
        "look worse than it is, the more so among many small classes."
    )
    if guarantee.warnings:
        yield "No class has a bound. See the warning at the top."
        return
    if guarantee.bound is None:
        yield f"These test {unit}s allow no bound for the model, and so none for a class."
        return
    yield (
        "Each class's bound holds singly, under the assumption of the model's guarantee. Among "
        "many classes, a few bounds are expected to fail. The largest of them still covers all "
        "classes at once: it fails only if the bound of the truly worst class does."
    )
    if guarantee.by_group:
        yield (
            f"A bound counts each group{group_column(guarantee)} once, and an estimate each "
            f"{unit}. So an estimate can lie above its bound."
        )
    if fitted.evaluation.fresh_rows:
        yield (
            f"The counts include repeated {unit}s, which can flatter them. Each bound is the "
            "larger of those with and without the repeats."
        )


def _confusions(record: Confusion, unit: str) -> Iterator[Block]:
    """The confusion matrix: a table for a few classes, a chart for dozens, and else a list."""
    count = len(record.classes)
    mistakes = [pair for pair in record.pairs if pair.true not in (None, pair.predicted)]
    if count <= _MOST_IN_THE_OPEN:
        if mistakes and count > 2:
            yield Statement(_commonest(mistakes, unit), "Estimate")
        yield _matrix_table(record, unit)
        return
    if not mistakes:
        return
    if count <= _MOST_IN_A_MATRIX:
        areas = "Each square's area shows how often that mistake was made."
        yield Plot(_matrix_chart(record), f"{_commonest(mistakes, unit)} {areas}")
    else:
        yield Statement(_commonest(mistakes, unit), "Estimate")
    if repeated := [pair for pair in mistakes[:_COMMONEST] if pair.rows > 1]:
        yield _pair_table("The commonest confusions", repeated, record, unit, folded=False)
    if count <= _MOST_IN_A_MATRIX:
        yield _matrix_table(record, unit)
    elif len(mistakes) > len(repeated):
        caption = "Every confusion"
        if len(mistakes) > _MOST_LISTED:
            caption = f"The commonest {_MOST_LISTED} of {len(mistakes):,} confusions"
        yield _pair_table(caption, mistakes[:_MOST_LISTED], record, unit, folded=True)


def _commonest(mistakes: list[Pair], unit: str) -> str:
    first, total = mistakes[0], sum(pair.rows for pair in mistakes)
    taken = f"{quoted(first.true)} for {quoted(first.predicted)}"
    if len(mistakes) == 1:
        return f"The only confusion was to take {taken}, in {counted(total, f'test {unit}')}."
    if first.rows == 1:
        return f"None of the {total:,} confusions between classes occurred twice."
    tied = mistakes[1].rows == first.rows
    return (
        f"{'One of the commonest mistakes' if tied else 'The commonest mistake'} was to take "
        f"{taken}: {first.rows:,} of the {total:,} confusions between classes."
    )


def _matrix(record: Confusion) -> Integers:
    """True classes down and answers across. The last row is for unknown classes."""
    places = {each.label: place for place, each in enumerate(record.classes)}
    counts = np.zeros((len(places) + 1, len(places)), np.int64)
    for pair in record.pairs:
        counts[-1 if pair.true is None else places[pair.true], places[pair.predicted]] = pair.rows
    return counts


def _matrix_table(record: Confusion, unit: str) -> TableBlock:
    names = short_names([each.label for each in record.classes], ON_AN_AXIS)
    lines = [*names, _UNKNOWN] if record.unknown_rows else names
    return TableBlock(
        f"The confusion matrix: test {unit}s by true class (down) and answer (across)",
        ["True class", *names],
        [
            [name, *(f"{count:,}" for count in counts)]
            for name, counts in zip(lines, _matrix(record).tolist(), strict=False)
        ],
        numeric=range(1, len(names) + 1),
        folded=len(names) > _MOST_IN_THE_OPEN,
    )


def _matrix_chart(record: Confusion) -> Chart:
    """Leave out the right answers, which would dwarf the mistakes."""
    counts = _matrix(record)[:-1]
    np.fill_diagonal(counts, 0)
    names = short_names([each.label for each in record.classes], 14)
    (true, answered), count, longest = counts.nonzero(), len(names), max(map(len, names))
    side = (290 - 4.5 * longest) / count
    with chart(WIDTH, 4.6) as figure:
        axes = figure.subplots()
        areas = counts[true, answered] / counts.max() * (0.9 * side) ** 2
        axes.scatter(answered, true, areas, color=PALETTE[2], marker="s", lw=0, rasterized=True)
        axes.set_xticks(range(count), names, size=8, rotation=90 * (5.5 * longest > side))
        axes.set_yticks(range(count), names, size=8)
        axes.set(xlabel="Answer", ylabel="True class")
        axes.set(xlim=(-0.6, count - 0.4), ylim=(count - 0.4, -0.6))
        axes.tick_params(bottom=False, left=False)
    return figure


def _pair_table(
    caption: str, pairs: list[Pair], record: Confusion, unit: str, *, folded: bool
) -> TableBlock:
    sizes = {each.label: each.rows for each in record.classes}
    labels = list(dict.fromkeys(label for pair in pairs for label in (pair.true, pair.predicted)))
    names = dict(zip(labels, short_names(labels, IN_A_TABLE), strict=True))
    rows = [
        [names[true], names[pair.predicted], f"{pair.rows:,}", percent(pair.rows / sizes[true])]
        for pair in pairs
        if (true := pair.true) is not None
    ]
    header = ["True class", "Answer", f"Test {unit}s", "Share of the class"]
    return TableBlock(caption, header, rows, numeric=(2, 3), folded=folded)


FINDING = Finding(
    "confusion",
    "Errors by class",
    class_errors,
    blocks,
    advice=advice,
    urgency=7,
    subject="answers",
)
