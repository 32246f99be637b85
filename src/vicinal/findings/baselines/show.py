"""The model beside a constant prediction, a linear model and gradient boosting."""

from collections.abc import Iterator, Sequence

from vicinal.base.wording import counted
from vicinal.findings.baselines.measure import METHOD, Baseline, Baselines, compare_baselines
from vicinal.findings.finding import Finding
from vicinal.findings.wording import because, error_text, table, unit_of, with_confidence
from vicinal.model.fitted import Fitted
from vicinal.render.charts import INK, MUTED, PALETTE, WIDTH, Chart, chart, error_axis
from vicinal.render.page.content import Block, Plot, Statement, TableBlock
from vicinal.render.text import METRICS, Line, capital, in_words

_NAMES = {
    "neighbors": "this model",
    "guess": "the constant baseline",
    "linear": "a linear model",
    "quadratic": "a quadratic model",
    "boosting": "gradient boosting",
}
_VERDICTS = {"better": "Better", "worse": "Worse", "unclear": "No clear difference"}
# Without a significance test, a baseline is recommended only below this share of the error.
_FAR_LOWER = 0.85


def name_of(name: str, record: Baselines) -> str:
    return "the plain vote" if name == "neighbors" and record.plain_vote else _NAMES[name]


def title_of(name: str, record: Baselines) -> str:
    return capital(name_of(name, record).removeprefix("a ").removeprefix("the "))


def summary(record: Baselines, fitted: Fitted) -> list[Line]:
    return [("Compared", headline(record, fitted))]


def headline(record: Baselines, fitted: Fitted) -> str:
    if record.error is None:
        return f"No comparison can be made, {because('reused', fitted)}."
    sampled = {each.name for each in record.rivals if 0 < each.training_rows < len(fitted.training)}
    # The test's line has the constant baseline's error. A second one, on other rows, would confuse.
    errors = ", ".join(
        f"{title_of(name, record).lower()} {error_text(error, fitted) or 'not tried'}"
        + " (from a sample)" * (name in sampled)
        for name, error in record.fair_errors.items()
        if name != "guess"
    )
    measure = METRICS[record.metric] + " without duplicates" * record.is_flattered
    return f"Estimated {measure}: {errors}. {_conclusion(record, fitted)}"


def advice(record: Baselines, fitted: Fitted) -> Iterator[str]:
    # With a decision, the user has said that something else matters more than the error.
    if record.error is None or record.plain_vote:
        return
    error, name = min((each.error, each.name) for each in record.rivals if each.error is not None)
    if record.winner == "guess":
        yield "Do not use this model: the constant baseline does better. Look for better columns."
    elif record.winner:
        yield f"If accuracy matters most, try {_NAMES[record.winner]}, which did better here."
    elif record.untested == "time_order" and error < _FAR_LOWER * record.error:
        yield f"Compare with {_NAMES[name]} on later rows: it did better in the test period."


def blocks(record: Baselines, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    if record.error is None:
        yield Statement(headline(record, fitted))
        return
    bars = [
        (error, title_of(name, record), error_text(error, fitted))
        for name, error in record.fair_errors.items()
        if error is not None and not (name == "guess" and record.is_flattered)
    ]
    yield Plot(error_bars(bars, record), _conclusion(record, fitted))
    yield _table(record, fitted)
    total = len(fitted.training)
    for each in record.rivals:
        name = _NAMES[each.name]
        if each.skipped:
            yield Statement(f"With so many classes, {name} would take too long, and was not tried.")
        elif each.training_rows < total:
            yield Statement(
                f"To save time, {name} was trained on {each.training_rows:,} of the "
                f"{total:,} training {unit_of(fitted)}s. With all of them it may do better."
            )
    if not all(leak.dropped for leak in fitted.leaks):
        yield Statement("The trained baselines could use the suspected target leak too.")
    if fitted.unweighted:
        yield Statement("No model could use the columns with no weight, which are not stored.")


def _conclusion(record: Baselines, fitted: Fitted) -> str:
    if record.untested:
        return f"No winner is declared, {because(record.untested, fitted)}."
    better, worse, unclear = (
        [_NAMES[each.name] for each in record.rivals if each.verdict == verdict]
        for verdict in _VERDICTS
    )
    own = name_of("neighbors", record)
    if better:
        return capital(f"{in_words(better)} beat{'s' * (len(better) == 1)} {own}.")
    if _NAMES["guess"] in unclear:
        return f"{capital(own)} is not clearly better than {_NAMES['guess']}."
    rest = ", and is not significantly different from the rest" * bool(unclear)
    return f"{capital(own)} beats {in_words(worse)}{rest}."


def _table(record: Baselines, fitted: Fitted) -> TableBlock:
    def verdict(each: Baseline) -> str:
        if not each.verdict or (p := each.p_value) is None:
            return "Not tried" * bool(each.skipped)
        size = "> 0.5" if p > 0.5 else "< 0.001" if p < 0.001 else f"= {p:.2g}"
        return f"{_VERDICTS[each.verdict]} (p {size})"

    models = [("neighbors", record.error, record.fresh_error, "")]
    models += [(each.name, each.error, each.fresh_error, verdict(each)) for each in record.rivals]
    rows = [
        [title_of(name, record), error_text(error, fitted), error_text(fresh, fitted), said]
        for name, error, fresh, said in models
    ]
    caption = f"Estimates on the same {counted(len(fitted.test), f'test {unit_of(fitted)}')}"
    if not record.untested:
        confidence = with_confidence(fitted.evaluation.guarantee)
        caption += f", and paired tests on {record.paired_rows:,} of them {confidence}"
    against = f"Against {name_of('neighbors', record)}"
    header = ["Model", capital(METRICS[record.metric]), "Without duplicates", against]
    return table(caption, header, rows, folded=False)


def error_bars(
    bars: Sequence[tuple[float, str, str]], record: Baselines, shaded: Sequence[float] = ()
) -> Chart:
    """A bar for each error, name and label, with the model's own in color."""
    errors, names, labels = zip(*bars, strict=True)
    colors = [PALETTE[0] if name == title_of("neighbors", record) else MUTED for name in names]
    with chart(WIDTH, 0.8 + 0.33 * len(bars)) as figure:
        axes = figure.subplots()
        unit = error_axis(axes, record.metric, 1.2 * max(errors), "x")
        if shaded:
            axes.axvspan(shaded[0] / unit, shaded[1] / unit, color=PALETTE[1], alpha=0.25, lw=0)
        drawn = axes.barh(names, [error / unit for error in errors], 0.55, color=colors)
        axes.bar_label(drawn, labels, padding=4, color=INK)
        axes.set_xlabel(axes.get_xlabel() + " without duplicates" * record.is_flattered)
        axes.locator_params(axis="x", nbins=4, steps=[1, 2, 2.5, 5, 10])
        axes.grid(False)
        axes.invert_yaxis()
    return figure


FINDING = Finding(
    "rivals",
    "Comparison with baselines",
    compare_baselines,
    blocks,
    METHOD,
    summary,
    advice,
    urgency=6,
    subject="vote",
)
