"""The weight of each vote: by distance, by row and by class."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.base.errors import InputError
from vicinal.estimators.voters import Voters
from vicinal.learning.votes import Weighting, neighbor_weights

Weights = Weighting | Callable[[Floats], ArrayLike] | None
ClassWeight = str | Mapping[Any, float] | list[Mapping[Any, float]] | None


def voter_weights(voters: Voters, weighting: Weights) -> Floats:
    """Weigh each neighbor by its distance and by the number of its votes."""
    if callable(weighting):
        return _custom_weights(voters, weighting)
    weights = neighbor_weights(voters.distances, weighting or "uniform")
    if voters.counts is not None:
        weights *= voters.counts
    return weights


def _custom_weights(voters: Voters, weigh: Callable[[Floats], ArrayLike]) -> Floats:
    counts = voter_weights(voters, "uniform")
    voting = counts > 0
    # Others show as the farthest voter, so that a kernel scaled by each row's largest distance
    # works. Where even the voters are infinitely far, all are alike.
    reach = np.where(voting, voters.distances, -np.inf).max(axis=1, keepdims=True)
    distances = np.where(reach == np.inf, 1, np.minimum(voters.distances, reach))
    weights = np.array(weigh(distances), dtype=np.float64)
    if weights.shape != distances.shape:
        raise InputError(
            f"The weights function must return one weight a distance, shape {distances.shape}, "
            f"but it returned shape {weights.shape}."
        )
    weights[~voting] = 0
    if not (weights > -np.inf).all():
        raise InputError("The weights function returned NaN or -inf. Make it return numbers.")
    # A function such as 1 / distance**2 marks exact matches with infinity.
    infinite = np.isinf(weights)
    weights = np.where(infinite.any(axis=1, keepdims=True), infinite, weights) * counts
    if not (weights.sum(axis=1) > 0).all():
        # scikit-learn's tests match the first two sentences.
        raise InputError(
            "All neighbors of some sample is getting zero weights. Please modify 'weights' to "
            "avoid this case if you are using a user-defined function. Each query's total must be "
            "positive."
        )
    return weights


def class_weights(
    class_weight: ClassWeight,
    classes: list[NDArray[Any]],
    labels: Integers,
    sample_weight: Floats | None,
) -> list[Floats] | None:
    """Return the weight of each class of each output. `labels` has one row an output."""
    if class_weight is None:
        return None
    if isinstance(class_weight, str):
        return [_balanced(column, sample_weight) for column in labels]
    named = class_weight if isinstance(class_weight, list) else [class_weight]
    if len(named) != len(classes) or not all(isinstance(each, Mapping) for each in named):
        raise InputError(
            f"class_weight must be 'balanced' or hold one dict an output, and y has {len(classes)}."
        )
    return [_looked_up(*pair) for pair in zip(named, classes, strict=True)]


def _balanced(labels: Integers, sample_weight: Floats | None) -> Floats:
    totals = np.bincount(labels, sample_weight)
    present = totals > 0
    return np.divide(totals[present].mean(), totals, out=np.ones(len(totals)), where=present)


def _looked_up(named: Mapping[Any, float], classes: NDArray[Any]) -> Floats:
    names = classes.tolist()
    unknown = set(named).difference(names)
    # A fold may lack a class. But a stray name beside an unnamed class is probably a typo.
    if unknown and not all(name in named for name in names):
        raise InputError(
            f"class_weight names {sorted(unknown, key=repr)}, which y does not hold. "
            f"Its classes are {np.array2string(classes, threshold=20, separator=', ')}."
        )
    weights = np.array([named.get(name, 1) for name in names], dtype=np.float64)
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise InputError(
            "Each class_weight must be positive and finite. To leave a class out, drop its rows "
            "or give them a sample_weight of 0."
        )
    return weights
