"""`fit`, `load`, `diagnose` and `certify`, and the results that they return.

The last two are imported from `report` and `certification`, so that predicting does not load
matplotlib or scikit-learn.
"""

from vicinal.api.fitting import fit
from vicinal.api.model import Model, load

__all__ = ["Model", "fit", "load"]
