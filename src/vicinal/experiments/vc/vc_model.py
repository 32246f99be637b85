"""The VC bound on a real model, beside the bound from a test.

The VC inequality needs a class that is fixed before its rows are drawn, and levels, words and
fill values come from the data. So a few rows are spent on choosing those, and the bound counts
only the others. What each column is taken for is decided from all rows, and a union bound over
every way to take them pays for that.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from vicinal import theory
from vicinal.base import progress
from vicinal.base.checks import checked_seed
from vicinal.base.errors import InputError
from vicinal.base.wording import counted, exact_percent, option, percent
from vicinal.data.options import FileOptions, Kind, checked_format
from vicinal.experiments.display import plot, text_lines
from vicinal.model.guarantee.records import Evaluation, result_lines
from vicinal.render.text import Line, name_list

if TYPE_CHECKING:
    from vicinal.data.dataset import Dataset, Label
    from vicinal.model.split.plan import SplitPlan
    from vicinal.render.charts import Chart


USEFUL_MARGIN = 0.1
_DESIGN_SHARE, _MOST_DESIGN_ROWS = 0.2, 2000
_TEST_HEADINGS = {"Estimate": "Test", "Guarantee": "Hold-out"}


@dataclass(frozen=True)
class TrainingScore:
    """The `error` on some training `rows`, and the VC `margin` for that many independent rows."""

    rows: int
    error: float
    margin: float


@dataclass(frozen=True)
class VCModel:
    """A linear classifier with two bounds on its error. Each holds singly at `confidence`.

    Attributes
    ----------
    source, target : str
    classes : tuple
    used : tuple of str
    dropped : dict
        The columns that the model reads, and why it leaves out the others.
    split : {"random", "group", "time"}
    seed : int
    confidence : float
    design_rows : int
        The rows spent on choosing the features, which are neither trained nor tested on.
    features, vc_dimension : int
    log_readings : float
        The natural logarithm of the number of ways to take the columns. The margins pay for it.
    training : TrainingScore
    distinct : TrainingScore or None
        The score without repeated rows, where there are some that may be copies.
    vc_bound : float or None
        The training error plus the margin, of whichever score gives more. A guarantee. None if
        the rows are not independent.
    vacuous : bool
        Whether that sum is 1 or more.
    dependence : tuple of str
        Why the rows are not independent.
    rows_needed : int
        The independent training rows for a margin of 0.1 with these features.
    holdout : Evaluation
        The test, made and bounded as `vicinal.fit` would.
    """

    source: str
    target: str
    classes: tuple["Label", ...]
    used: tuple[str, ...]
    dropped: dict[str, str]
    split: str
    seed: int
    confidence: float
    design_rows: int
    features: int
    vc_dimension: int
    log_readings: float
    training: TrainingScore
    distinct: TrainingScore | None
    vc_bound: float | None
    vacuous: bool
    dependence: tuple[str, ...]
    rows_needed: int
    holdout: Evaluation


def vc_model(
    data: Any,
    y: Any = None,
    *,
    target: str | int | None = None,
    drop: str | int | Sequence[str | int] = (),
    kinds: Mapping[Any, Kind] | None = None,
    group: str | int | None = None,
    time: str | int | None = None,
    split: Literal["random", "ordered"] | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    **file_options: Unpack[FileOptions],
) -> VCModel:
    """Fit a linear classifier on two classes, and bound its error by VC theory and by a test.

    Parameters
    ----------
    data, y, target, drop, kinds, group, time, split, confidence, seed, **file_options
        As for `vicinal.fit`, which would hold out the same rows. Pictures are refused.

    Returns
    -------
    VCModel

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(20_000, 2))
    >>> result = vc_model(X, X[:, 0] > X[:, 1])
    >>> result.vc_dimension, result.training.rows, round(result.training.margin, 3)
    (3, 14000, 0.119)
    >>> result.holdout.guarantee.bound < 0.01
    True
    """
    from vicinal.data.read import read_training_data
    from vicinal.model import arguments

    file_format = checked_format(file_options, signature(vc_model).parameters)
    seed = checked_seed(seed)
    arguments.check_confidence(confidence)
    arguments.check_split(split, time, data)
    arguments.check_labels(y)
    columns = arguments.checked_columns(target, drop, kinds, group, time)
    rows = read_training_data(data, y, **columns, task="classification", file_format=file_format)
    _check_suitable(rows)
    return _fit_and_bound(rows, split, float(confidence), seed)


def _fit_and_bound(
    data: "Dataset", order: Literal["random", "ordered"] | None, confidence: float, seed: int
) -> VCModel:
    # These load the search, which the other experiments can do without.
    from vicinal.experiments.vc.linear_model import choose_features, count_readings, fit_linear
    from vicinal.model.guarantee.certify import Tested, certify
    from vicinal.model.guarantee.trials import held_out_trial
    from vicinal.model.split.duplicates import fresh_rows
    from vicinal.model.split.leaks import leak_caveats
    from vicinal.model.split.plan import plan_split

    plan = plan_split(data, seed, order)
    schema, examples, prints, split = plan.data.schema, plan.data.examples, plan.prints, plan.split
    dependence, coarse, trial = (
        _reasons_for_dependence(plan),
        plan.repeats == "chance",
        held_out_trial(plan),
    )
    # Leaving a leak out would let the labels choose the class of hypotheses.
    leaks = [replace(leak, dropped=False) for leak in plan.leaks(())]
    trial = replace(trial, caveats=(*leak_caveats(leaks), *trial.caveats))

    n_design = min(math.ceil(_DESIGN_SHARE * len(split.training)), _MOST_DESIGN_ROWS)
    design, rows = np.split(split.training, [n_design])
    feature_map = choose_features(examples.features.take(design))
    if not feature_map.width:
        raise InputError(
            f"The few rows of {data.name} that choose the features show no second recurring "
            "category and no recurring word. Give more rows, or a column of numbers."
        )
    with progress.task("Fitting a linear classifier"):
        model = fit_linear(examples.take(rows), schema.target, feature_map)
        wrong = model.answer(model.training.features).values != model.training.targets
    answers = model.answer(trial.examples.features).values
    tested = Tested(schema.target, model.training.targets, answers)
    holdout = certify(tested, trial, confidence, balanced=False)

    family, readings = theory.HalfSpaces(feature_map.width), count_readings(schema)

    def score(wrong: NDArray[np.bool_]) -> TrainingScore:
        margin = theory.vc_epsilon(len(wrong), family, 1 - confidence, choices=readings)
        return TrainingScore(len(wrong), float(wrong.mean()), margin)

    # If the repeats are natural, all rows are independent. If they are copies, the others are.
    fresh = fresh_rows(prints[rows], prints[design])
    training = score(wrong)
    distinct = score(wrong[fresh]) if 0 < len(fresh) < len(rows) and not coarse else None
    if not len(fresh) and not coarse and not dependence:
        dependence = ("every training row repeats one of those that chose the features",)
    total = max(each.error + each.margin for each in (training, distinct) if each)
    return VCModel(
        data.name,
        schema.target.name,
        schema.target.classes,
        tuple(schema.used),
        dict(schema.dropped),
        split.kind,
        seed,
        confidence,
        n_design,
        feature_map.width,
        feature_map.width + 1,
        math.log(readings),
        training,
        distinct,
        None if dependence else total,
        total >= 1,
        dependence,
        theory.vc_sample_size(family, USEFUL_MARGIN, 1 - confidence, choices=readings),
        replace(holdout, classes=()),
    )


def _check_suitable(data: "Dataset") -> None:
    target = data.schema.target
    if data.schema.pictures:
        raise InputError(
            f"{data.name} holds pictures, whose size is chosen from the data, so their class of "
            "hypotheses is not fixed. Give a table or an array."
        )
    if len(target.classes) != 2:
        raise InputError(
            f"The VC bound is for two classes, and {target.name!r} has {len(target.classes):,}. "
            f"Give {option('target')} a column with two values."
        )


def _reasons_for_dependence(plan: "SplitPlan") -> tuple[str, ...]:
    structure = plan.structure
    reasons = [
        f"some share values of {name!r}"
        for name, codes in plan.data.groups.items()
        if len(np.unique(codes)) < len(codes)
    ]
    if structure.timeline is not None:
        along = "their order in the file" if structure.time is None else repr(structure.time)
        reasons.append(f"they follow each other in time, by {along}")
    elif plan.repeats == "copies":
        reasons.append("almost every row has a copy")
    elif not reasons:
        found = [*map(str, structure.links), *structure.ignored]
        reasons += [each[0].lower() + each[1:].partition(". ")[0] for each in found]
        reasons += ["some were made by interpolation"] * bool(plan.synthetic)
    return tuple(reasons)


@text_lines.register
def _lines(record: VCModel) -> Iterator[Line]:
    holdout = record.holdout
    yield from (("Warning", each) for each in holdout.guarantee.warnings)
    yield from (("Note", each) for each in holdout.notes)
    yield "Data", f"{record.source}, predicting {record.target!r}: {name_list(record.classes)}"
    yield "Columns", name_list(record.used)
    if record.dropped:
        yield "Dropped", name_list([f"{name} ({why})" for name, why in record.dropped.items()])
    yield (
        "Class",
        f"Half-spaces of {counted(record.features, 'feature')}, with VC dimension "
        f"{record.vc_dimension:,} and Cover's exact growth function. To fix the class before "
        f"training, {counted(record.design_rows, 'other row')} chose the levels, words and fill "
        "values."
        + (
            " The margin also pays for guessing what each column is." if record.log_readings else ""
        ),
    )
    yield "Training", _training_text(record)
    yield "VC bound", _vc_bound_text(record)
    if not record.dependence and record.training.margin > USEFUL_MARGIN:
        yield (
            "",
            f"A margin of {exact_percent(USEFUL_MARGIN)} would take "
            f"{record.rows_needed:,} training rows with these features.",
        )
    yield from (
        (_TEST_HEADINGS.get(heading, heading), text) for heading, text in result_lines(holdout)
    )
    if not record.vacuous and None not in (record.vc_bound, holdout.guarantee.bound):
        yield "Both", "Each bound holds singly. To rely on whichever is lower, add their risks."


def _training_text(record: VCModel) -> str:
    training, distinct = record.training, record.distinct
    text = f"Logistic regression is wrong on {percent(training.error)} of its "
    text += counted(training.rows, "training row")
    if distinct:
        text += f", and on {percent(distinct.error)} of the {distinct.rows:,} left without repeats"
    return f"{text}."


def _vc_bound_text(record: VCModel) -> str:
    if record.vc_bound is None:
        anyway = " It would be vacuous even if they were." if record.vacuous else ""
        return (
            "None. Its condition fails, since the rows are not independent: "
            f"{'; '.join(record.dependence)}.{anyway}"
        )
    scores = filter(None, (record.training, record.distinct))
    score = max(scores, key=lambda each: each.error + each.margin)
    bound = percent(record.vc_bound, upward=True)
    parts = (
        f"training error {percent(score.error)} plus margin {percent(score.margin, upward=True)}"
    )
    parts += ", without repeats, which may be copies" if score is record.distinct else ""
    if record.vacuous:
        return f"Vacuous: {bound} ({parts}) says nothing, since no error is above 100%."
    text = (
        f"With {exact_percent(record.confidence)} confidence, the model is wrong on at most "
        f"{bound} of new rows ({parts}), if all rows come from the same source, independently."
    )
    if record.vc_bound >= record.holdout.guess_error:
        text += " That is too weak to show that it beats guessing."
    return text


@plot.register(VCModel)
def _plot(record: VCModel) -> "Chart":
    from vicinal.render.charts import INK, MUTED, PALETTE, chart, label

    holdout, training = record.holdout, record.training
    vacuous = record.vc_bound is not None and record.vacuous
    bars = (
        (f"VC bound\n{training.rows:,} training rows", training.error, record.vc_bound),
        (f"Hold-out bound\n{holdout.rows:,} test rows", holdout.error, holdout.guarantee.bound),
    )
    reasons = ("no bound: the rows are not independent", "no bound: too few test rows")
    widest = max(holdout.guess_error, *(min(1, bound or error) for _, error, bound in bars))
    with chart(height=2.9) as figure:
        axes = figure.subplots()
        names, errors = [each[0] for each in bars], [each[1] for each in bars]
        reaches = [min(1, bound or 0) for _, _, bound in bars]
        axes.barh(names, reaches, 0.5, color=PALETTE[0], alpha=0.3, label="Up to the bound")
        axes.barh(names, errors, 0.5, color=PALETTE[0], label="Observed error")
        for y, ((_, error, bound), reason) in enumerate(zip(bars, reasons, strict=True)):
            text = reason if bound is None else f"at most {percent(bound, upward=True)}"
            text += ": vacuous" if vacuous and not y else ""
            axes.text(
                0,
                y - 0.29,
                f" {percent(error)} wrong, {text}",
                color=INK,
                va="bottom",
                backgroundcolor="white",
                zorder=0.9,
            )
        axes.vlines(
            [holdout.guess_error] * 2,
            [-0.27, 0.73],
            [0.27, 1.27],
            MUTED,
            ":",
            label="Guessing the commonest class",
        )
        axes.set(xlim=(0, min(1, 1.1 * widest) or 1), ylim=(1.4, -0.6), xlabel="Error")
        axes.xaxis.set_major_formatter(lambda x, _: f"{round(100 * x, 4):g}%")
        axes.grid(False, axis="y")
        figure.suptitle(
            f"A linear classifier for '{label(record.target, 16)}': VC dimension "
            f"{record.vc_dimension:,}, {exact_percent(record.confidence)} confidence"
        )
        figure.legend(loc="outside lower center", ncols=3)
    return figure
