"""The protocol: split first, learn on the training part, freeze, and test once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from vicinal.data.dataset import Dataset, Examples, Features, Schema
from vicinal.data.spelling import counted
from vicinal.model.certify import Trial, TwinRule, certify
from vicinal.model.dependence import dependence_caveats, order_caveats
from vicinal.model.guarantee import Evaluation
from vicinal.model.predictor import Predictor
from vicinal.model.separation import Separation
from vicinal.model.split import SplitKind, split_rows
from vicinal.model.tuning import Tuning, tune
from vicinal.model.twins import fingerprints, fresh_rows, repeats_source, rows_taken_from

_COPIES_KEPT_TOGETHER = (
    "Almost every row has a copy, so each row's copies were kept on one side of the split. "
    "The bound is for new rows that are not copies of these."
)
_TAKEN_FOR_CHANCE = (
    "Most test rows equal a training row. These columns allow few different rows, so vicinal took "
    "that for chance. If rows were copied, the bound may be too low: remove the copies."
)
_CANNOT_SEE_REUSE = (
    "Rows of this table repeat by chance, so vicinal cannot tell whether some test rows were "
    "trained on. The bound holds only if none were."
)


@dataclass(frozen=True)
class Provenance:
    """Where a model's rows came from, and how they were split."""

    source: str
    test_source: str
    split: SplitKind
    coarse: bool
    seed: int


@dataclass(frozen=True)
class Fitted:
    """A frozen predictor, with everything that was used to choose and certify it."""

    schema: Schema
    predictor: Predictor
    tuning: Tuning
    provenance: Provenance
    test: Examples
    evaluation: Evaluation
    calibration: tuple[NDArray[np.intp], ...]
    """Samples of the test rows, of which at least one is exchangeable with new rows."""

    @property
    def training(self) -> Examples:
        return self.predictor.training


def fit_and_certify(data: Dataset, given: Dataset | None, confidence: float, seed: int) -> Fitted:
    """Fit on `data`, and test on the `given` rows or else on a held-out part."""
    rng = np.random.default_rng(seed)
    prints = fingerprints(data.examples.features)
    split = split_rows(data.examples, prints, rng)
    if given is None:
        rows = split.training
        fresh = fresh_rows(prints[split.test], prints[rows])
        caveats = [_COPIES_KEPT_TOGETHER] if split.kind == "group" else []
        caveats += [_TAKEN_FOR_CHANCE] if split.coarse else []
        rule: TwinRule = "natural" if split.coarse else "bound twice"
        test = data.examples.take(split.test)
        trial = Trial(test, fresh, rule, caveats + dependence_caveats(data), data.notes)
        provenance = Provenance(data.name, data.name, split.kind, split.coarse, seed)
    else:
        rows = rng.permutation(len(prints))
        test, test_prints = given.examples, fingerprints(given.examples.features)
        rule = "natural" if split.coarse else "as given"
        if repeats_source(test, test_prints, data.examples, prints):
            rule = "reused"
        fresh = fresh_rows(test_prints, prints)
        caveats = [_CANNOT_SEE_REUSE] if rule == "natural" else []
        trial = Trial(test, fresh, rule, caveats + order_caveats(given), data.notes + given.notes)
        provenance = Provenance(data.name, given.name, "file", split.coarse, seed)
    training = data.examples.take(rows)
    # Twins would make k = 1 look perfect, except in a coarse table, where new rows have them too.
    groups = np.arange(len(rows), dtype=np.uint64) if split.coarse else prints[rows]
    predictor, tuning = tune(training, data.schema, Separation(groups))
    evaluation = certify(predictor, trial, confidence)
    return Fitted(data.schema, predictor, tuning, provenance, test, evaluation, _samples(trial))


def _samples(trial: Trial) -> tuple[NDArray[np.intp], ...]:
    if trial.rule == "reused" or (trial.rule != "natural" and not len(trial.fresh)):
        return ()
    everything = np.arange(len(trial.examples))
    twice = trial.rule == "bound twice" and len(trial.fresh) < len(everything)
    return (everything, trial.fresh) if twice else (everything,)


def evaluate_on(fitted: Fitted, data: Dataset, confidence: float) -> Evaluation:
    """Test a fitted model on more rows, some of which it may have been trained on."""
    # Shuffled, so that the twin that stands for its group is a random one.
    test = data.examples.take(np.random.default_rng(0).permutation(len(data.examples)))
    prints = fingerprints(test.features)
    coarse, notes, caveats = fitted.provenance.coarse, list(data.notes), order_caveats(data)
    rule: TwinRule = "natural" if coarse else "bound twice"
    trained_on = rows_taken_from(fitted.training, test, prints, coarse=coarse)
    if trained_on.all():
        rule = "reused"
    elif trained_on.any():
        # Kept as twins, they would dilute the bound on all rows, which natural repeats need.
        test, prints = test.take(~trained_on), prints[~trained_on]
        left_out = counted(np.count_nonzero(trained_on), "row")
        notes.append(f"Left out {left_out} that the model was trained on.")
    elif coarse:
        source = _source_rows(fitted)
        if repeats_source(test, prints, source, fingerprints(source.features)):
            rule = "reused"
    if rule == "natural":
        caveats.append(_CANNOT_SEE_REUSE)
    if tested := np.count_nonzero(rows_taken_from(fitted.test, test, prints, coarse=coarse)):
        notes.append(
            f"The model's first test already used {tested:,} of these rows. They cannot certify "
            "a model that was chosen by that test's result."
        )
    fresh = fresh_rows(prints, fingerprints(fitted.training.features))
    return certify(fitted.predictor, Trial(test, fresh, rule, caveats, notes), confidence)


def _source_rows(fitted: Fitted) -> Examples:
    """Reunite the rows of the data that the model was fitted on."""
    if fitted.provenance.split == "file":
        return fitted.training
    parts = (fitted.training, fitted.test)
    features = Features(
        np.concatenate([part.features.numbers for part in parts]),
        np.concatenate([part.features.categories for part in parts]),
    )
    targets = np.concatenate([part.targets for part in parts])
    return Examples(features, targets, np.concatenate([part.lines for part in parts]))
