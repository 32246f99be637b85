"""Each class's error, and which classes are taken for which."""

from collections.abc import Iterator

from vicinal.base.wording import counted, exact_percent, percent
from vicinal.findings.confusion import show_matrix as matrix
from vicinal.findings.confusion.measure import ClassErrors, Confusion
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import Guarantee, group_column
from vicinal.render import charts, text
from vicinal.render.page.content import Block, Method, Plot, Section, Statement, Table
from vicinal.render.text import in_words, quoted

_FEWEST_BARS, _MOST_BARS, _MOST_LISTED = 5, 12, 300
# A bound for all classes that is higher than this tells the reader nothing.
_TELLING = 0.9
_THIN = 10
_NOTABLE = 0.02


def section(record: Confusion, fitted: Fitted, with_rows: bool) -> Section:
    return Section("confusion", "Errors by class", list(_blocks(record, fitted)))


def advice(record: Confusion, fitted: Fitted) -> list[str]:
    unit, steps = fitted.evaluation.guarantee.unit, []
    if record.neglected:
        worst = next(each for each in record.classes if each.label == record.neglected[0])
        missed = (
            f"The model misses an estimated {percent(worst.error or 0)} of the rarer class "
            f"{quoted(worst.label)}."
        )
        if fitted.balanced:
            steps.append(f"{missed} Add training {unit}s of that class.")
        else:
            steps.append(
                f"{missed} If those matter most, fit again with --class-weight balanced, which "
                "trades misses for false alarms."
            )
    if record.unknown_rows >= _NOTABLE * record.rows:
        steps.append(
            f"Add training {unit}s of the classes that occur only in the test. They make up "
            f"{percent(record.unknown_rows / record.rows)} of it."
        )
    return steps


def _blocks(record: Confusion, fitted: Fitted) -> Iterator[Block]:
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
    yield from matrix.blocks(record, unit)
    yield _table(ranked, unit)
    yield Method(list(_method(fitted)))


def _plot(tested: list[ClassErrors], guarantee: Guarantee) -> Plot:
    shown, unit = tested, guarantee.unit
    if len(tested) > _MOST_BARS:
        shown = tested[
            : min(max(sum(each.missed > 0 for each in tested), _FEWEST_BARS), _MOST_BARS)
        ]
    figure = charts.ranked_bars(
        text.short_names([each.label for each in shown], text.ON_AN_AXIS),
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


def _table(ranked: list[ClassErrors], unit: str) -> Table:
    shown = ranked[:_MOST_LISTED]
    names = text.short_names([each.label for each in shown], text.IN_A_TABLE)
    which = (
        "Each class" if shown == ranked else f"The worst {len(shown)} of {len(ranked):,} classes"
    )
    header = ["Class", f"Training {unit}s", f"Test {unit}s", "Missed (estimate)"]
    header += ["At most (bound)", "Right when answered (estimate)"]
    rows = [[name, *_figures(each)] for name, each in zip(names, shown, strict=True)]
    return Table(f"{which}, worst first", header, rows, numeric=range(1, 6), folded=True)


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
