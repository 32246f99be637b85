"""The VC bound on a real model, beside the bound from a test.

The VC inequality needs a class that is fixed before its rows are drawn, and levels, words and
fill values come from the data. So a few rows are spent on choosing those, and the bound counts
only the others. Each column's type is inferred from all rows, so the margin includes a union bound
over every assignment of types.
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
from vicinal.experiments.wording import text_lines
from vicinal.model.guarantee.records import Evaluation, result_lines
from vicinal.render.text import Line, name_list

if TYPE_CHECKING:
    from vicinal.data.dataset import Dataset, Label
    from vicinal.model.split.plan import SplitPlan


USEFUL_MARGIN = 0.1
_DESIGN_SHARE, _MOST_DESIGN_ROWS = 0.2, 2000
_SEE_THE_CAVEAT = "they show the dependence that the hold-out bound's caveat describes"
_TEST_HEADINGS = {"Estimate": "Test", "Guarantee": "Hold-out"}


@dataclass(frozen=True)
class TrainingScore:
    """The `error` on some training `rows`, and the VC `margin` for that many independent rows."""

    rows: int
    error: float
    margin: float


@dataclass(frozen=True)
class VCModel:
    """The result of `vc_model`: two bounds on a linear classifier's error.

    Each bound on its own holds at `confidence`. Both hold together at ``2 * confidence - 1``.

    Attributes
    ----------
    used, dropped
        The columns that the model reads, and why it leaves out the others.
    design_rows : int
        The rows spent on choosing the `features`, which are neither trained nor tested on.
    log_readings : float
        The natural logarithm of the number of ways to assign types to the columns. The margins
        include a union bound over them.
    training, distinct : TrainingScore
        The score on all training rows, and without duplicates (None if there are none to remove).
    vc_bound : float or None
        The guarantee: the training error plus the margin, of whichever score gives more. It is
        `vacuous` from 1 up, and None for dependent rows, with the reasons in `dependence`.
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
    """Fit a logistic regression on two classes, and bound its error by VC theory and by a test.

    The arguments are those of `vicinal.fit`, which would hold out the same rows. Pictures are
    refused. The VC bound needs a class of hypotheses that is fixed in advance. So a fifth of the
    training rows, at most 2,000, are set aside to choose the fill values and up to 200 category
    levels or words for each column, and a column that leaks the label is reported but kept.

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
    arguments.check_protocol(data, y, confidence, split, time)
    columns = arguments.checked_columns(target, drop, kinds, group, time)
    rows = read_training_data(data, y, **columns, task="classification", file_format=file_format)
    _check_suitable(rows)
    return _fit_and_bound(rows, split, float(confidence), seed)


def _fit_and_bound(
    data: "Dataset", order: Literal["random", "ordered"] | None, confidence: float, seed: int
) -> VCModel:
    # These load the search, which the other experiments can do without.
    from vicinal.experiments.vc import linear_model
    from vicinal.model.guarantee.certify import Tested, certify
    from vicinal.model.guarantee.trials import held_out_trial
    from vicinal.model.split.duplicates import fresh_rows
    from vicinal.model.split.leaks import leak_caveats
    from vicinal.model.split.plan import plan_split

    plan = plan_split(data, seed, order)
    schema, examples, prints, split = plan.data.schema, plan.data.examples, plan.prints, plan.split
    dependence, by_chance = _reasons_for_dependence(plan), plan.repeats == "chance"
    trial = held_out_trial(plan)
    # Leaving a leak out would let the labels choose the class of hypotheses.
    leaks = [replace(leak, dropped=False) for leak in plan.leaks(())]
    trial = replace(trial, caveats=(*leak_caveats(leaks), *trial.caveats))

    n_design = min(math.ceil(_DESIGN_SHARE * len(split.training)), _MOST_DESIGN_ROWS)
    design, rows = np.split(split.training, [n_design])
    feature_map = linear_model.choose_features(examples.features.take(design))
    if not feature_map.width:
        raise InputError(
            f"The features are chosen on {counted(n_design, 'row')} of {data.name}, too few for "
            "two categories or one word to recur. Give more rows, or a column of numbers."
        )
    with progress.task("Fitting a linear classifier"):
        model = linear_model.fit_linear(trained := examples.take(rows), feature_map)
        wrong = model.predict(trained.features) != trained.targets
    tested = Tested(schema.target, trained.targets, model.predict(trial.examples.features))
    holdout = certify(tested, trial, confidence, balanced=False)

    family, choices = theory.HalfSpaces(feature_map.width), linear_model.count_schemas(schema)

    def score(wrong: NDArray[np.bool_]) -> TrainingScore:
        margin = theory.vc_epsilon(len(wrong), family, 1 - confidence, choices=choices)
        return TrainingScore(len(wrong), float(wrong.mean()), margin)

    # Duplicates that arose by chance are independent rows, and copies are not, so bound both ways.
    fresh = fresh_rows(prints[rows], prints[design])
    training = score(wrong)
    distinct = score(wrong[fresh]) if 0 < len(fresh) < len(rows) and not by_chance else None
    if not len(fresh) and not by_chance and not dependence:
        dependence = ("every training row repeats one on which the features were chosen",)
    total = max(each.error + each.margin for each in (training, distinct) if each)
    return VCModel(
        source=data.name,
        target=schema.target.name,
        classes=schema.target.classes,
        used=tuple(schema.used),
        dropped=dict(schema.dropped),
        split=split.kind,
        seed=seed,
        confidence=confidence,
        design_rows=n_design,
        features=feature_map.width,
        vc_dimension=feature_map.width + 1,
        log_readings=math.log(choices),
        training=training,
        distinct=distinct,
        vc_bound=None if dependence else total,
        vacuous=total >= 1,
        dependence=dependence,
        rows_needed=theory.vc_sample_size(family, USEFUL_MARGIN, 1 - confidence, choices=choices),
        holdout=replace(holdout, classes=()),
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
        reasons += [each[0].lower() + each[1:] for each in map(str, structure.links)]
        reasons += [_SEE_THE_CAVEAT] * bool(structure.ignored)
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
    types = " The margin also covers the choice of each column's type." * bool(record.log_readings)
    yield (
        "Class",
        f"Half-spaces of {counted(record.features, 'feature')}, with VC dimension "
        f"{record.vc_dimension:,} and Cover's exact growth function. So that the class is fixed "
        f"before training, the category levels, words and fill values were chosen on "
        f"{counted(record.design_rows, 'other row')}.{types}",
    )
    yield "Training", _training_text(record)
    yield "VC bound", _vc_bound_text(record)
    if not record.dependence and record.training.margin > USEFUL_MARGIN:
        margin, rows = exact_percent(USEFUL_MARGIN), counted(record.rows_needed, "training row")
        yield "", f"A margin of {margin} would take {rows} with these features."
    for heading, text in result_lines(holdout):
        yield _TEST_HEADINGS.get(heading, heading), text
    if not record.vacuous and None not in (record.vc_bound, holdout.guarantee.bound):
        yield "Both", "To rely on the lower of the two bounds, add their failure probabilities."


def _training_text(record: VCModel) -> str:
    training, distinct = record.training, record.distinct
    text = f"Logistic regression is wrong on {percent(training.error)} of its "
    text += counted(training.rows, "training row")
    if distinct:
        text += f", and on {percent(distinct.error)} of the {distinct.rows:,} without duplicates"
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
    parts += ", with duplicate rows removed" if score is record.distinct else ""
    if record.vacuous:
        return f"Vacuous: {bound} ({parts}) says nothing, since no error is above 100%."
    text = (
        f"With {exact_percent(record.confidence)} confidence, the model is wrong on at most "
        f"{bound} of new rows ({parts}), if all rows come from the same source, independently."
    )
    if record.vc_bound >= record.holdout.guess_error:
        text += " That is too weak to show that it beats guessing."
    return text
