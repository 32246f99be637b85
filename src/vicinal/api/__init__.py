"""`fit`, `load` and the `Model` that they return, composed from the layers below."""

from vicinal.api.columns import prediction_columns
from vicinal.api.fitting import fit
from vicinal.api.model import Model, load

__all__ = ["Model", "fit", "load", "prediction_columns"]
