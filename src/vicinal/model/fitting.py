"""The protocol: split first, learn on the training part, freeze, and test once."""

from vicinal.base.errors import InputError
from vicinal.data.dataset import Dataset
from vicinal.model.fitted import Fitted
from vicinal.model.guarantee.certify import certify
from vicinal.model.guarantee.uncertainty import with_uncertainty
from vicinal.model.split.plan import prepare
from vicinal.model.split.planning import Order
from vicinal.model.tuning import tune


def fit_and_certify(
    data: Dataset,
    given: Dataset | None,
    confidence: float,
    seed: int,
    *,
    order: Order | None = None,
    balanced: bool = False,
    search_recall: float | None = None,
) -> Fitted:
    """Fit on `data`, and test on the `given` rows or else on a held-out part."""
    if balanced and data.schema.target.task == "regression":
        raise InputError(
            f"{data.schema.target.name!r} was read as a quantity, so it has no classes to balance. "
            "Leave out --class-weight, or add --task classification."
        )
    plan = prepare(data, given, seed, order)
    predictor, tuning = tune(
        plan.training, data.schema, plan.separation, balanced=balanced, seed=seed
    )
    predictor = with_uncertainty(predictor, plan.separation, data.schema, seed)
    if search_recall is not None:
        predictor = predictor.with_recall(search_recall, seed)
    return Fitted(
        data.schema,
        predictor,
        tuning,
        plan.provenance,
        plan.trial.examples,
        certify(predictor, plan.trial, confidence, balanced),
        plan.trial.samples,
        plan.trained_groups,
        plan.leaks,
        plan.separation,
    )
