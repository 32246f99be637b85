"""Nearest-neighbor learning with guarantees."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import vicinal.base.cores  # noqa: F401  so that threadpoolctl lists vicinal once NumPy is loaded

if TYPE_CHECKING:
    from vicinal.api.certification import Certification as Certification
    from vicinal.api.certification import certify as certify
    from vicinal.api.duplicates import Duplicates as Duplicates
    from vicinal.api.duplicates import find_duplicates as find_duplicates
    from vicinal.api.fitting import fit as fit
    from vicinal.api.model import Model as Model
    from vicinal.api.model import load as load
    from vicinal.api.predictions import PredictionTable as PredictionTable
    from vicinal.api.report import Report as Report
    from vicinal.api.report import diagnose as diagnose
    from vicinal.base.errors import InputError as InputError
    from vicinal.data.pictures.decoding import read_pictures as read_pictures
    from vicinal.estimators.classifier import KNeighborsClassifier as KNeighborsClassifier
    from vicinal.estimators.imputer import KNNImputer as KNNImputer
    from vicinal.estimators.learned_distance import LearnedDistance as LearnedDistance
    from vicinal.estimators.learner import Classifier as Classifier
    from vicinal.estimators.learner import Regressor as Regressor
    from vicinal.estimators.outliers import LocalOutlierFactor as LocalOutlierFactor
    from vicinal.estimators.pca.estimator import PCA as PCA
    from vicinal.estimators.radius import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from vicinal.estimators.radius import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from vicinal.estimators.regressor import KNeighborsRegressor as KNeighborsRegressor
    from vicinal.estimators.transformer import KNeighborsTransformer as KNeighborsTransformer
    from vicinal.estimators.transformer import (
        RadiusNeighborsTransformer as RadiusNeighborsTransformer,
    )
    from vicinal.estimators.transformer import kneighbors_graph as kneighbors_graph
    from vicinal.estimators.transformer import radius_neighbors_graph as radius_neighbors_graph
    from vicinal.estimators.tuned import KNeighborsClassifierCV as KNeighborsClassifierCV
    from vicinal.estimators.tuned import KNeighborsRegressorCV as KNeighborsRegressorCV
    from vicinal.estimators.unsupervised import NearestNeighbors as NearestNeighbors
    from vicinal.experiments.display import describe as describe
    from vicinal.experiments.display import plot as plot
    from vicinal.model.addition import Addition as Addition
    from vicinal.model.guarantee.records import BoundCheck as BoundCheck
    from vicinal.model.guarantee.records import ClassScore as ClassScore
    from vicinal.model.guarantee.records import Evaluation as Evaluation
    from vicinal.model.guarantee.records import Guarantee as Guarantee
    from vicinal.model.guarantee.records import RecallGuarantee as RecallGuarantee
    from vicinal.model.guarantee.records import Score as Score
    from vicinal.search.approximate.recall import RecallBound as RecallBound
    from vicinal.search.index import Index as Index

# pandas and scikit-learn take seconds to import, so each name loads on first use.
_HOMES = {
    "Addition": "model.addition",
    "BoundCheck": "model.guarantee.records",
    "Certification": "api.certification",
    "ClassScore": "model.guarantee.records",
    "Classifier": "estimators.learner",
    "Duplicates": "api.duplicates",
    "Evaluation": "model.guarantee.records",
    "Guarantee": "model.guarantee.records",
    "Index": "search.index",
    "InputError": "base.errors",
    "KNNImputer": "estimators.imputer",
    "KNeighborsClassifier": "estimators.classifier",
    "KNeighborsClassifierCV": "estimators.tuned",
    "KNeighborsRegressor": "estimators.regressor",
    "KNeighborsRegressorCV": "estimators.tuned",
    "KNeighborsTransformer": "estimators.transformer",
    "LearnedDistance": "estimators.learned_distance",
    "LocalOutlierFactor": "estimators.outliers",
    "Model": "api.model",
    "NearestNeighbors": "estimators.unsupervised",
    "PCA": "estimators.pca.estimator",
    "PredictionTable": "api.predictions",
    "RadiusNeighborsClassifier": "estimators.radius",
    "RadiusNeighborsRegressor": "estimators.radius",
    "RadiusNeighborsTransformer": "estimators.transformer",
    "RecallBound": "search.approximate.recall",
    "RecallGuarantee": "model.guarantee.records",
    "Regressor": "estimators.learner",
    "Report": "api.report",
    "Score": "model.guarantee.records",
    "certify": "api.certification",
    "describe": "experiments.display",
    "diagnose": "api.report",
    "find_duplicates": "api.duplicates",
    "fit": "api.fitting",
    "kneighbors_graph": "estimators.transformer",
    "load": "api.model",
    "plot": "experiments.display",
    "radius_neighbors_graph": "estimators.transformer",
    "read_pictures": "data.pictures.decoding",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("distributed", "experiments", "theory"):
        return import_module(f"vicinal.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'vicinal' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"vicinal.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return list(_HOMES)
