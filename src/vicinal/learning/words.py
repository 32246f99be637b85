"""Free text as TF-IDF vectors of unit length, between which Euclidean distance ranks as cosine.

A term counts as the root of its count times its inverse document frequency. All text columns of a
row share one vector.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.data.dataset import Features
from vicinal.data.spelling import UNSPACED

MOST_TERMS = 50_000
_MOST_ROWS = 100_000
_STEM = 5
# Combining accents and the vowel signs of Indic scripts belong to their word.
MARKS = "\u0300-\u036f\u0900-\u0963\u0981-\u0dff"
# In the scripts without spaces, each character stands alone.
_TOKEN = re.compile(rf"(?:[^\W\d_{UNSPACED}]|[{MARKS}])+|\d+|[^\s_]")


@dataclass(frozen=True)
class Vocabulary:
    """Each text column's `terms`, and the inverse document frequency of all of them in turn."""

    terms: tuple[tuple[str, ...], ...]
    idf: Floats

    @cached_property
    def _positions(self) -> list[dict[str, int]]:
        starts = np.cumsum([0, *map(len, self.terms)]).tolist()
        return [
            {term: start + i for i, term in enumerate(terms)}
            for start, terms in zip(starts, self.terms, strict=False)
        ]

    def is_sound(self, n_columns: int) -> bool:
        return bool(
            len(self.terms) == n_columns
            and self.idf.shape == (sum(map(len, self.terms)),)
            and ((self.idf >= 1) & (self.idf < 100)).all()
        )

    def with_vectors(self, rows: Features) -> Features:
        """Put the texts' vectors in `embedded`, unless that holds their vectors already."""
        if rows.embedded.shape[1] or not self.terms:
            return rows
        return replace(rows, embedded=self.vectors(rows.texts))

    def vectors(self, texts: Array) -> Any:
        """One sparse row of unit length for each row of texts, or None without text columns."""
        if not self.terms:
            return None
        from scipy import sparse

        # Words recur, so each is taken apart and looked up only once.
        finders = [cache(partial(_places, positions)) for positions in self._positions]
        found: list[int] = []
        ends = [0]
        for row in texts:
            for text, places in zip(row, finders, strict=True):
                found += chain.from_iterable(map(places, _words(text)))
            # A row of zeros would be nearer to every text than most texts are to each other.
            if len(found) == ends[-1]:
                found.append(len(self.idf))
            ends.append(len(found))
        shape = len(texts), len(self.idf) + 1
        counts = sparse.csr_array((np.ones(len(found)), np.array(found, np.int32), ends), shape)
        counts.sum_duplicates()
        values = np.sqrt(counts.data) * np.append(self.idf, 1.0)[counts.indices]
        rows = np.repeat(np.arange(len(texts)), np.diff(counts.indptr))
        counts.data = (values / np.sqrt(np.bincount(rows, values**2))[rows]).astype(np.float32)
        return counts


NO_VOCABULARY = Vocabulary((), np.empty(0))


def learn_vocabulary(texts: Array, most: int = MOST_TERMS) -> Vocabulary:
    """Keep the terms that most rows hold. The rows must be in random order."""
    sample = texts[:_MOST_ROWS]
    terms, frequencies = [], []
    # One copy of each term, since a script without spaces makes every text a word to remember.
    copies: dict[str, str] = {}
    split = cache(lambda word: [copies.setdefault(term, term) for term in _terms_in(word)])
    for column in sample.T:
        held = (dict.fromkeys(chain.from_iterable(map(split, _words(text)))) for text in column)
        holders = Counter(chain.from_iterable(held))
        commonest = holders.most_common(most // texts.shape[1])
        terms.append(tuple(term for term, _ in commonest))
        frequencies += [count for _, count in commonest]
    return Vocabulary(tuple(terms), 1 + np.log((1 + len(sample)) / (1 + np.array(frequencies))))


def terms_of(text: str) -> Iterator[str]:
    """Words, numbers and signs, with a long word's start and a number's length as extra terms."""
    return chain.from_iterable(map(_terms_in, _words(text)))


def _words(text: str) -> list[str]:
    """No term spans a space."""
    return unicodedata.normalize("NFKC", text).casefold().split()


def _terms_in(word: str) -> list[str]:
    terms = []
    for token in _TOKEN.findall(word):
        terms.append(token)
        if token.isdecimal():
            terms.append(f"{len(token)} digits")
        elif len(token) >= _STEM:
            terms.append(f"{token[:_STEM]}-")
    return terms


def _places(positions: dict[str, int], word: str) -> list[int]:
    return [positions[term] for term in _terms_in(word) if term in positions]
