"""HANDOFF: these moved to `learning.words`."""

from vicinal.learning.words import MARKS, UNSPACED, learn_vocabulary, terms_of

__all__ = ["MARKS", "UNSPACED", "learn_vocabulary", "terms_of"]
