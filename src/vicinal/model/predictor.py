"""HANDOFF: these moved to `learning.predictor`."""

from vicinal.learning.predictor import Answers, Predictor

__all__ = ["Answers", "Predictor"]
