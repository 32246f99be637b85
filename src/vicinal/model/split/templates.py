"""Messages made from one template: the same words in the same order, but for a few.

1. MinHash proposes pairs of texts with many words in common. All numbers count as one word.
2. A pair is linked if its sets of words have a cosine of 0.6, and it shares at least 4 bigrams.
3. Texts from a small vocabulary do that by chance. So each pair is also measured with its words
   shuffled, and a level of likeness counts only if shuffled texts seldom reach it.

Words are not weighted by rarity, since the rare words are those that a template leaves open.
Texts of fewer than five words are never linked.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.base.arrays import Floats, Integers
from vicinal.base.threads import spans
from vicinal.data.spelling import UNSPACED
from vicinal.learning.words import MARKS
from vicinal.model.split.groups import connect_without_chains
from vicinal.search.duplicates import connect

_FEWEST_WORDS, _FEWEST_BIGRAMS = 5, 4
_WORD_COSINE, _BIGRAM_COSINE = 0.6, 0.3
_MOST_BY_CHANCE = 0.1
_COUNT_LEVELS, _COSINE_LEVELS = 16, 8
_HASHES, _FEWEST_EQUAL_HASHES = 16, 5
_LARGEST_TEMPLATE = 1000
_FEWEST_HOLDERS_OF_STOP_WORD = 50
_LONGEST_TEXT, _ROWS_PER_BLOCK = 2000, 10_000
_WORD = re.compile(rf"[^\W{UNSPACED}]+(?:[{MARKS}]+[^\W{UNSPACED}]*)*|[{UNSPACED}\0]")
_END, _NUMBER = 0, 1


def template_groups(texts: NDArray[np.object_]) -> Integers:
    """Give a code to each row of `texts`, that the rows made from its template share."""
    n_rows, rng = len(texts), np.random.default_rng(0)
    rows, words = _words(texts)
    if not len(words):
        return np.arange(n_rows, dtype=np.int64)
    bags = _sets(n_rows, rows, words)
    shuffled = words[np.argsort(rows + rng.random(len(rows)), kind="stable")]
    bigrams, chance_bigrams = (_bigrams(n_rows, rows, each) for each in (words, shuffled))
    seen, by_chance = np.zeros((2, _COUNT_LEVELS * _COSINE_LEVELS))
    groups, links = np.arange(n_rows), []
    for pairs in _candidates(bags, rng):
        pairs = pairs[:, groups[pairs[0]] != groups[pairs[1]]]
        pairs = pairs[:, _overlap(bags, pairs)[1] >= _WORD_COSINE]
        if not pairs.size:
            continue
        levels = _levels(bigrams, pairs)
        seen += np.bincount(levels, minlength=len(seen))
        by_chance += np.bincount(_levels(chance_bigrams, pairs), minlength=len(seen))
        linked = (levels > 0) & (by_chance[levels] <= _MOST_BY_CHANCE * seen[levels])
        groups = connect(n_rows, *groups[pairs[:, linked]])[groups]
        links.append(np.vstack([pairs, levels])[:, linked])
    first, second, levels = np.hstack([np.empty((3, 0), np.intp), *links])
    order = np.argsort(-levels, kind="stable")
    largest = min(n_rows // 2, _LARGEST_TEMPLATE)
    return connect_without_chains(n_rows, first[order], second[order], largest)


def _words(texts: NDArray[np.object_]) -> tuple[Integers, Integers]:
    """Give the row and the code of each word in turn, for the texts that are long enough."""
    codes: defaultdict[str, int] = defaultdict(count(_NUMBER + 1).__next__, {"\0": _END})
    blocks = [np.empty(0, np.intp)]
    for block in spans(len(texts), _ROWS_PER_BLOCK):
        lines = (" ".join(row)[:_LONGEST_TEXT].replace("\0", " ") for row in texts[block].tolist())
        joined = "".join(unicodedata.normalize("NFKC", line).casefold() + "\0" for line in lines)
        blocks.append(np.fromiter(map(codes.__getitem__, _WORD.findall(joined)), np.intp))
    words = np.concatenate(blocks)
    numbers = [
        code for word, code in codes.items() if not word.isalpha() and re.search(r"\d", word)
    ]
    rows = np.cumsum(words == _END)
    rows, words = rows[words != _END], words[words != _END]
    words[np.isin(words, numbers)] = _NUMBER
    long_enough = np.bincount(rows)[rows] >= _FEWEST_WORDS
    rows, words = rows[long_enough], words[long_enough]
    # A heading or a signature that most texts have would make them all one template.
    holders = np.bincount(_sets(len(texts), rows, words).indices)
    kept = holders[words] <= max(len(texts) / 2, _FEWEST_HOLDERS_OF_STOP_WORD)
    return rows[kept], words[kept]


def _sets(n_rows: int, rows: Integers, members: Integers) -> Any:
    from scipy.sparse import csr_array

    shape = n_rows, members.max(initial=0) + 1
    return csr_array((np.ones(len(rows), bool), (rows, members)), shape)


def _bigrams(n_rows: int, rows: Integers, words: Integers) -> Any:
    """The first and the last word each make one more bigram, with the text's end."""
    last = np.append(rows[1:] != rows[:-1], True)
    before = np.where(np.roll(last, 1), _END, np.roll(words, 1))
    base = words.max() + 1
    bigrams = np.concatenate([before * base + words, words[last] * base + _END])
    # Folded by a prime, since some sparse products need memory for every column.
    return _sets(n_rows, np.concatenate([rows, rows[last]]), bigrams % 16_777_213)


def _overlap(sets: Any, pairs: Integers) -> tuple[Integers, Floats]:
    """Give the number of members that each pair shares, and its cosine."""
    shared = np.diff(sets[pairs[0]].multiply(sets[pairs[1]]).indptr)
    return shared, shared / np.sqrt(np.diff(sets.indptr)[pairs].prod(axis=0))


def _levels(bigrams: Any, pairs: Integers) -> Integers:
    """Grade each pair by the share and the number of its common bigrams, or 0 if too few."""
    shared, cosine = _overlap(bigrams, pairs)
    grade = (cosine * (_COSINE_LEVELS - 1)).astype(np.intp)
    levels = grade * _COUNT_LEVELS + shared.clip(max=_COUNT_LEVELS - 1)
    return np.where((shared >= _FEWEST_BIGRAMS) & (cosine >= _BIGRAM_COSINE), levels, 0)


def _candidates(bags: Any, rng: np.random.Generator) -> Iterator[Integers]:
    """Sort the texts by three of their hashes, again and again, and pair the adjacent ones."""
    holders = np.bincount(bags.indices)
    rows = np.flatnonzero(np.diff(bags.indptr))
    # Rare words make small buckets, but a word that only one text has can match nothing.
    weights = np.where(holders > 1, np.log1p(bags.shape[0] / holders.clip(1)), 1e-9)
    hashes = np.empty((len(rows), _HASHES), np.int32)
    for column in hashes.T:
        ranks = np.empty(len(weights), np.int32)
        ranks[np.argsort(rng.exponential(size=len(weights)) / weights)] = np.arange(len(weights))
        column[:] = np.minimum.reduceat(ranks[bags.indices], bags.indptr[rows])
    for band in range(_HASHES):
        a, b, c = (hashes[:, (band + step) % _HASHES].astype(np.int64) for step in (0, 1, 3))
        order = np.argsort(a << 42 | b << 21 | c, kind="stable")
        ordered = hashes[order]
        likely = np.count_nonzero(ordered[1:] == ordered[:-1], axis=1) >= _FEWEST_EQUAL_HASHES
        yield rows[np.stack([order[:-1][likely], order[1:][likely]])]
