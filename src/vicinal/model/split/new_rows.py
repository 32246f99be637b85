"""Tests on rows from another source, which may overlap what the model was trained on."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Dataset, Examples
from vicinal.data.spelling import counted
from vicinal.model.fitted import Fitted, Provenance
from vicinal.model.guarantee import Evaluation
from vicinal.model.guarantee.certify import Trial, TwinRule, certify
from vicinal.model.split.duplicates import (
    Fingerprints,
    fingerprints,
    fresh_rows,
    repeats_source,
    rows_taken_from,
)
from vicinal.model.split.groups import Codes, count_groups
from vicinal.model.split.picture_trials import new_picture_trial
from vicinal.model.split.planning import Remarks
from vicinal.model.split.time import drifting_date, order_caveats

_CANNOT_SEE_REUSE = (
    "Rows of this table repeat by chance, so vicinal cannot tell whether some test rows were "
    "trained on. The bound holds only if none were."
)


def given_trial(
    given: Dataset, data: Dataset, prints: Fingerprints, origin: Provenance, trained_groups: Codes
) -> Trial:
    """Take a test file as it is. The model is trained on all of `data`, which has `prints`."""
    test, test_prints = given.examples, fingerprints(given.examples.features)
    rule: TwinRule = "natural" if origin.coarse else "as given"
    if repeats_source(test, test_prints, data.examples, prints):
        rule = "reused"
    remarks = Remarks(notes=[*data.notes, *given.notes])
    known = np.count_nonzero(_in_groups(given, origin, trained_groups))
    if known and rule != "reused":
        remarks.warnings.append(
            f"{known:,} of the {len(test):,} test rows share a value of {origin.group!r} with a "
            f"training row. For rows with a new {origin.group!r} the error may exceed the bound. "
            "To measure that, take those rows out of the test file."
        )
    trial = Trial(test, fresh_rows(test_prints, prints), rule, remarks)
    return _with_structure(trial, given, np.arange(len(test)), test_prints, origin)


def evaluate_on(fitted: Fitted, data: Dataset, confidence: float) -> Evaluation:
    """Test a fitted model on more rows, leaving out the rows and groups it was trained on."""
    if fitted.schema.pictures:
        trial = new_picture_trial(fitted, data)
        return certify(fitted.predictor, trial, confidence, fitted.balanced)
    origin, prints = fitted.provenance, fingerprints(data.examples.features)
    remarks = Remarks([leak.warning for leak in fitted.leaks], notes=list(data.notes))
    # Shuffled, so that the twin that stands for its group is a random one.
    rows = np.random.default_rng(0).permutation(len(prints))
    rows, rule = _without_training_rows(fitted, data.examples, prints, rows, remarks)
    known, refusal = _in_groups(data, origin, fitted.trained_groups)[rows], None
    if known.all():
        refusal = (
            f"Every row shares its {origin.group!r} with a training row, so the estimate says "
            f"nothing about a new {origin.group!r}. Test on groups that the model has not seen."
        )
    elif known.any() and rule != "reused":
        rows = rows[~known]
        left_out = counted(np.count_nonzero(known), "row")
        remarks.notes.append(f"Left out {left_out} whose {origin.group!r} was trained on.")
    test = data.examples.take(rows)
    tested = rows_taken_from(fitted.test, test, prints[rows], coarse=origin.coarse)
    if tested.any():
        remarks.notes.append(
            f"The model's first test already used {np.count_nonzero(tested):,} of these rows. "
            "They cannot certify a model that was chosen by that test's result."
        )
    fresh = fresh_rows(prints[rows], fingerprints(fitted.training.features))
    trial = Trial(test, fresh, rule, remarks, refusal=refusal)
    trial = _with_structure(trial, data, rows, prints, origin)
    return certify(fitted.predictor, trial, confidence, fitted.balanced)


def _without_training_rows(
    fitted: Fitted,
    examples: Examples,
    prints: Fingerprints,
    rows: NDArray[np.intp],
    remarks: Remarks,
) -> tuple[NDArray[np.intp], TwinRule]:
    coarse, test = fitted.provenance.coarse, examples.take(rows)
    trained_on = rows_taken_from(fitted.training, test, prints[rows], coarse=coarse)
    if trained_on.all():
        return rows, "reused"
    if trained_on.any():
        # Kept as twins, they would dilute the bound on all rows, which natural repeats need.
        left_out = counted(np.count_nonzero(trained_on), "row")
        remarks.notes.append(f"Left out {left_out} that the model was trained on.")
    elif coarse:
        source = _source_rows(fitted)
        if repeats_source(test, prints[rows], source, fingerprints(source.features)):
            return rows, "reused"
    return rows[~trained_on], "natural" if coarse else "bound twice"


def _in_groups(data: Dataset, origin: Provenance, groups: Codes) -> NDArray[np.bool_]:
    if origin.group not in data.groups:
        return np.zeros(len(data.examples), bool)
    return np.isin(data.groups[origin.group], groups)


def _with_structure(
    trial: Trial, data: Dataset, rows: NDArray[np.intp], prints: Fingerprints, origin: Provenance
) -> Trial:
    """Allow for groups and time among the `rows` of `data` that the trial holds."""
    if trial.reused:
        return trial
    remarks, groups = trial.remarks, data.groups.get(origin.group or "")
    if trial.rule == "natural":
        remarks.caveats.append(_CANNOT_SEE_REUSE)
    if origin.group is not None and groups is None:
        remarks.warnings.append(
            f"{data.name} has no column {origin.group!r}, so its rows were taken as independent "
            "and new. If some share a group, the bound may be too low. Add that column."
        )
    remarks.caveats.extend(
        f"Some test rows share a value of {name!r}, so they may not be independent, and the bound "
        "may be too low."
        for name, codes in data.groups.items()
        if origin.group is None and count_groups(codes[rows]) < len(rows)
    )
    ordered = _is_ordered(data, prints, origin, remarks)
    if origin.time in data.dates and origin.last_training_time is not None:
        times = data.dates[origin.time][rows]
        if early := np.count_nonzero(times <= origin.last_training_time):
            remarks.caveats.append(
                f"{early:,} of the {len(rows):,} test rows are no later than the last training "
                f"row, by {origin.time!r}. The model may do better on them than on later rows."
            )
    if groups is None:
        return replace(trial, ordered=ordered)
    return replace(trial, group=origin.group, groups=groups[rows], ordered=ordered)


def _is_ordered(data: Dataset, prints: Fingerprints, origin: Provenance, remarks: Remarks) -> bool:
    """Tell whether the rows are a period of time, and remark on any order that is passed over."""
    if origin.time is not None or origin.order == "ordered":
        return True
    groups = data.groups.get(origin.group or "")
    date = drifting_date(data, prints if groups is None else groups)
    if date is None:
        remarks.caveats.extend(order_caveats(data, groups))
    elif origin.order == "random":
        remarks.warnings.append(
            f"In {data.name}, the target changes with {date!r}, so rows close in time are not "
            "independent, and the bound may be too low."
        )
    return date is not None and origin.order != "random"


def _source_rows(fitted: Fitted) -> Examples:
    """Reunite the rows of the data that the model was fitted on."""
    if fitted.provenance.split == "file":
        return fitted.training
    return fitted.training.followed_by(fitted.test)
