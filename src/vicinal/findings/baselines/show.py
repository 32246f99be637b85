"""The model beside guessing, a linear model and gradient boosting."""

from collections.abc import Iterator

from vicinal.base.wording import counted, exact_percent
from vicinal.findings.baselines.measure import Baselines, compare_baselines
from vicinal.findings.finding import Finding
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.records import describe_error
from vicinal.render.charts import INK, MUTED, PALETTE, Chart, chart
from vicinal.render.page.content import Block, Method, Plot, Statement, TableBlock
from vicinal.render.text import METRICS, Line, capital, in_words

NAMES = {
    "neighbors": "this model",
    "guess": "guessing",
    "linear": "a linear model",
    "quadratic": "a quadratic model",
    "boosting": "gradient boosting",
}

_UNTESTED = {
    "time_order": "Rows of one period are not independent, so no winner is declared.",
    "dependent": "The test {unit}s may not be independent, so no winner is declared.",
    "too_few_rows": "There are too few independent test {unit}s to declare a winner.",
}
_VERDICTS = {"better": "Better", "worse": "Worse", "unclear": "No clear difference"}
# Without a test, only a gap this wide is worth a word of advice.
_FAR_LOWER = 0.85


def summary(record: Baselines, fitted: Fitted) -> list[Line]:
    return [("Compared", headline(record, fitted))]


def headline(record: Baselines, fitted: Fitted) -> str:
    if record.error is None:
        unit = fitted.evaluation.guarantee.unit
        return f"No comparison can be made, since the test {unit}s were trained on."
    errors = {
        name: "not tried" if error is None else describe_error(record.metric, error)
        for name, error in record.fair_errors.items()
    }
    parts = [f"{name_of('neighbors', record)} {errors['neighbors']}"]
    # The test has given the error of guessing, and on other rows it would be a second figure.
    for baseline in (each for each in record.rivals if each.name != "guess"):
        sampled = " (from a sample)" * (0 < baseline.training_rows < len(fitted.training))
        parts.append(f"{NAMES[baseline.name].removeprefix('a ')} {errors[baseline.name]}{sampled}")
    return f"Estimated {_measure(record)}: {', '.join(parts)}. {_conclusion(record, fitted)}"


def advice(record: Baselines, fitted: Fitted) -> list[str]:
    if record.error is None:
        return []
    if record.plain_vote:  # The user has said that something else matters more than the error.
        return []
    if record.winner == "guess":
        return ["Do not use this model: guessing does better. Look for more telling columns."]
    if record.winner:
        return [f"If accuracy matters most, try {NAMES[record.winner]}, which did better here."]
    scored = [each for each in record.rivals if each.error is not None]
    best = min(scored, key=lambda each: each.error or 0.0)
    if record.untested == "time_order" and (best.error or 0.0) < _FAR_LOWER * record.error:
        return [f"Compare with {NAMES[best.name]} on later rows: it did better in this period."]
    return []


def blocks(record: Baselines, fitted: Fitted, with_rows: bool) -> Iterator[Block]:
    if record.error is None:
        yield Statement(headline(record, fitted))
        return
    yield Plot(_bars(record), _conclusion(record, fitted))
    yield _table(record, fitted)
    yield from map(Statement, _notes(record, fitted))
    yield Method(_method(record, fitted))


def name_of(name: str, record: Baselines | None = None) -> str:
    return "the plain vote" if name == "neighbors" and record and record.plain_vote else NAMES[name]


def title_of(name: str, record: Baselines | None = None) -> str:
    return capital(name_of(name, record).removeprefix("a "))


def _measure(record: Baselines) -> str:
    return METRICS[record.metric] + " without repeats" * record.is_flattered


def _conclusion(record: Baselines, fitted: Fitted) -> str:
    if record.untested:
        return _UNTESTED[record.untested].format(unit=fitted.evaluation.guarantee.unit)

    def having(verdict: str) -> list[str]:
        return [NAMES[each.name] for each in record.rivals if each.verdict == verdict]

    own = name_of("neighbors", record)
    if better := having("better"):
        return capital(f"{in_words(better)} beat{'s' * (len(better) == 1)} {own}.")
    level = having("unclear")
    if NAMES["guess"] in level:
        return f"{capital(own)} is not clearly better than guessing."
    if not level:
        tried = having("worse")
        return f"{capital(own)} beats {'all three' if len(tried) == 3 else in_words(tried)}."
    return f"{capital(own)} beats {in_words(having('worse'))}; the rest is too close to call."


def _bars(record: Baselines) -> Chart:
    shown = {name: error for name, error in record.fair_errors.items() if error is not None}
    if record.is_flattered:  # Without the repeats, it would be a second figure for guessing.
        del shown["guess"]
    largest = max(shown.values()) or 1.0
    with chart(5, 2.2) as figure:
        axes = figure.subplots()
        bars = axes.barh(
            [title_of(name, record) for name in shown],
            [error / largest for error in shown.values()],
            color=[PALETTE[0] if name == "neighbors" else MUTED for name in shown],
            height=0.6,
        )
        labels = [describe_error(record.metric, error) for error in shown.values()]
        axes.bar_label(bars, labels, padding=4, color=INK)
        axes.set(xlim=(0, 1.25), xticks=[], xlabel=f"Test {_measure(record)} (less is better)")
        axes.spines["bottom"].set_visible(False)
        axes.grid(False)
        axes.invert_yaxis()
    return figure


def _table(record: Baselines, fitted: Fitted) -> TableBlock:
    unit, repeats = fitted.evaluation.guarantee.unit, record.fresh_error is not None

    def row(name: str, error: float | None, fresh: float | None, verdict: str) -> list[str]:
        errors = [error, fresh] if repeats else [error]
        cells = ["" if each is None else describe_error(record.metric, each) for each in errors]
        return [title_of(name, record), *cells, *[verdict] * (not record.untested)]

    rows = [row("neighbors", record.error, record.fresh_error, "")]
    for each in record.rivals:
        verdict = "Not tried"
        if each.verdict and each.p_value is not None:
            verdict = f"{_VERDICTS[each.verdict]} ({_chance(each.p_value)})"
        rows.append(row(each.name, each.error, each.fresh_error, verdict))
    header = ["Model", capital(METRICS[record.metric]), *["Without repeats"] * repeats]
    header += [f"Against {name_of('neighbors', record)}"] * (not record.untested)
    caption = f"Estimates on the same {counted(len(fitted.test), f'test {unit}')}"
    return TableBlock(caption, header, rows, range(1, 2 + repeats))


def _chance(p_value: float) -> str:
    if p_value > 0.5:
        return "p > 0.5"
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def _notes(record: Baselines, fitted: Fitted) -> list[str]:
    notes, unit = [], fitted.evaluation.guarantee.unit
    for each in record.rivals:
        name = capital(NAMES[each.name])
        if each.skipped:
            n_classes = len(fitted.schema.target.classes)
            notes.append(
                f"{name} was not tried: with {n_classes:,} classes it would take too long."
            )
        elif each.training_rows < len(fitted.training):
            notes.append(
                f"{name} learned from a sample of {each.training_rows:,} of the "
                f"{len(fitted.training):,} training {unit}s, to save time. With all of them it "
                "may do better."
            )
    if not all(leak.dropped for leak in fitted.leaks):
        notes.append("Every model but guessing could use what nearly decides the target.")
    if fitted.unweighted:
        notes.append("No model could use the columns with no weight, since those are not stored.")
    return notes


def _method(record: Baselines, fitted: Fitted) -> list[str]:
    schema, values = fitted.schema, record.metric == "rmse"
    inputs = []
    if fitted.predictor.distance.takes_wide_rows or schema.embedder:
        inputs.append(
            "Pixels or embeddings enter as principal components: 256 at most, 48 for trees."
        )
    if not fitted.predictor.distance.takes_wide_rows:
        inputs.append(
            "The linear model gets z-scores, a flag for each missing cell and one for each "
            "category. Trees get the cells as they are, or the 300 most telling number columns."
        )
    if schema.texts and not schema.embedder:
        inputs.append("Text enters as TF-IDF; trees get 150 telling terms and 32 components.")
    if fitted.balanced:
        inputs.append("Both weigh every class equally.")
    paragraphs = [
        f"Guessing answers the training rows' {'mean' if values else 'commonest class'}. The "
        f"linear model is {'ridge' if values else 'logistic'} regression, and boosting is "
        "scikit-learn's, with leaves sized to the data. Where there are enough training rows, "
        "some are set aside to choose the penalty and the number of trees. Tuning could add more.",
        " ".join(inputs),
    ]
    if record.untested:
        return paragraphs
    test = {
        "error_rate": "McNemar's exact test",
        "balanced_error_rate": "an approximate test of class-weighted differences",
        "rmse": "an approximate test of the differences in squared error",
    }[record.metric]
    guarantee = fitted.evaluation.guarantee
    rows = counted(record.paired_rows, f"test {guarantee.unit}")
    rows += ", one of each group" if guarantee.by_group else ""
    both = " It must hold both with and without repeats." * (record.fresh_error is not None)
    verdicts = (
        f"A verdict needs {test} on {rows}, at {exact_percent(guarantee.confidence)} confidence "
        f"for all comparisons together: each p is multiplied by their number.{both} No clear "
        "difference does not show that two models are equal."
    )
    return [*paragraphs, verdicts]


FINDING = Finding(
    "rivals",
    "How other models do",
    compare_baselines,
    blocks,
    summary,
    advice,
    urgency=6,
    subject="vote",
)
