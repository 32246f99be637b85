"""The plots of the experiments. Importing them loads matplotlib, so `plot` does that late."""

from vicinal.experiments.plots import dichotomies, nearest, vc  # noqa: F401 (they register plots)
from vicinal.experiments.plots.marks import draw as draw
