"""`fit`, `load`, `diagnose`, and the `Model` and `Report` that they return.

`diagnose` and `Report` are imported from `report`, so that predicting does not load matplotlib.
"""

from vicinal.api.fitting import fit
from vicinal.api.model import Model, load

__all__ = ["Model", "fit", "load"]
