"""The protocol: split first, learn on the training part, freeze, and test once."""

from dataclasses import dataclass

import numpy as np

from vicinal.data.dataset import Dataset, Examples, Features, Schema
from vicinal.model.certify import Trial, TwinRule, certify
from vicinal.model.dependence import dependence_caveats, order_caveats
from vicinal.model.guarantee import Evaluation
from vicinal.model.predictor import Predictor
from vicinal.model.split import SplitKind, split_rows
from vicinal.model.tuning import Tuning, tune
from vicinal.model.twins import fingerprints, fresh_rows, repeats_source

_COPIES_KEPT_TOGETHER = (
    "Almost every row has a copy, so each row's copies were kept on one side of the split. "
    "The bound is for new rows that are not copies of these."
)
_CANNOT_SEE_REUSE = (
    "Rows of this table repeat by chance, so vicinal cannot tell whether some of these were "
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

    @property
    def training(self) -> Examples:
        return self.predictor.space.training


def fit_and_certify(data: Dataset, given: Dataset | None, confidence: float, seed: int) -> Fitted:
    """Fit on `data`, and test on the `given` rows or else on a held-out part."""
    rng = np.random.default_rng(seed)
    prints = fingerprints(data.examples.features)
    split = split_rows(data.examples.features, prints, rng)
    if given is None:
        rows = split.training
        fresh = fresh_rows(prints[split.test], prints[rows])
        caveats = [_COPIES_KEPT_TOGETHER] if split.kind == "group" else []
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
        trial = Trial(test, fresh, rule, order_caveats(given), data.notes + given.notes)
        provenance = Provenance(data.name, given.name, "file", split.coarse, seed)
    training = data.examples.take(rows)
    predictor, tuning = tune(training, prints[rows], data.schema, coarse=split.coarse)
    evaluation = certify(predictor, trial, confidence)
    return Fitted(data.schema, predictor, tuning, provenance, test, evaluation)


def evaluate_on(fitted: Fitted, data: Dataset, confidence: float) -> Evaluation:
    """Test a fitted model on more rows, some of which it may have been trained on."""
    # Shuffled, so that the twin that stands for its group is a random one.
    test = data.examples.take(np.random.default_rng(0).permutation(len(data.examples)))
    prints = fingerprints(test.features)
    fresh = fresh_rows(prints, fingerprints(fitted.training.features))
    caveats = order_caveats(data)
    rule: TwinRule = "bound twice"
    if fitted.provenance.coarse:
        source = _source_rows(fitted)
        if repeats_source(test, prints, source, fingerprints(source.features)):
            rule = "reused"
        else:
            rule = "natural"
            caveats.append(_CANNOT_SEE_REUSE)
    return certify(fitted.predictor, Trial(test, fresh, rule, caveats, data.notes), confidence)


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
