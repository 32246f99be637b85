"""The cost of an exact search by a scan, a k-d tree and vicinal's screen."""

from collections.abc import Callable
from dataclasses import dataclass
from time import process_time
from typing import Any

import numpy as np

from vicinal.base.arrays import Floats, Integers
from vicinal.base.checks import whole
from vicinal.base.errors import InputError
from vicinal.base.progress import silenced, task
from vicinal.base.wording import counted, percent
from vicinal.experiments import trials
from vicinal.experiments.trials import Steps
from vicinal.experiments.wording import table, text_lines
from vicinal.render.text import Line
from vicinal.theory.distributions.base import Seed, check_memory, generator

_MOST_COLUMNS, _MOST_K = 10_000, 100
_MOST_PAIRS = 2**31 - 1  # The tree counts its distance calls in a C int.


@dataclass(frozen=True)
class Cost:
    """The cost of one method, indexed by the number of rows and then by the dimension.

    `share` is the share of the rows that an average query is compared with. It is counted for the
    tree and the screen, and is 1 by definition for the scan. `seconds` is the CPU time of a query
    on this computer, without the build. It varies from run to run.
    """

    share: Floats
    seconds: Floats


@dataclass(frozen=True)
class SearchCost:
    """The result of `search_cost`: the `Cost` of the `scan`, the `tree` and the `screen`.

    The screen compares 8-bit codes. `candidates` is the counted share of the rows that those cannot
    rule out, and that it must compare again at a higher precision.
    """

    k: int
    queries: int
    rows: Integers
    dimensions: Integers
    scan: Cost
    tree: Cost
    screen: Cost
    candidates: Floats

    @property
    def moderate_dimension_index(self) -> int:
        """The index of the dimension nearest to 10, where more rows help a tree visibly."""
        return int(abs(self.dimensions - 10).argmin())


def search_cost(
    rows: Steps = 50_000, dimensions: Steps = 40, *, k: int = 1, queries: int = 100, seed: Seed = 0
) -> SearchCost:
    """Count the rows that three exact searches compare with a query, and time the searches.

    A scan compares every row. scikit-learn's k-d tree skips the leaves whose boxes are too far
    away. vicinal's screen also skips leaves, and compares the other rows by their 8-bit codes. In
    many dimensions neither can skip much, and the screen only gains by cheaper comparisons.

    The rows are uniform in the unit cube. That is a hard case for a tree, which does better where
    the rows lie near a surface of few dimensions.

    Parameters
    ----------
    rows : int or list of int, default=50_000
        The numbers of rows, or the largest of 1,000, 2,000, 5,000, ...
    dimensions : int or list of int, default=40
        The dimensions, or the largest of 1, 2, 5, 10, ... Each is tried with each number of rows,
        and work of more than about five minutes is refused.
    k : int, default=1
        The number of neighbors to find: at most 100, and at most a quarter of the rows.
    queries : int, default=100
        The number of new rows to search for.
    seed : int or numpy.random.Generator, default=0

    Examples
    --------
    >>> result = search_cost([2000], [2, 30])
    >>> result.tree.share.round(1).tolist(), bool(result.candidates.max() < 0.01)
    ([[0.0, 1.0]], True)
    """
    sizes, k = trials.checked_steps("rows", rows, 1000), whole("k", k, most=_MOST_K)
    widths, queries = trials.checked_steps("dimensions", dimensions, 1), whole("queries", queries)
    whole("dimension", widths[-1], most=_MOST_COLUMNS)
    if 4 * k > sizes[0]:
        raise InputError(
            f"The comparison needs 4 rows for each neighbor. Give {4 * k} rows or more."
        )
    _check_work(sizes, widths, queries)
    rng, found = generator(seed), np.empty((7, len(sizes), len(widths)))
    with task("Searching", int(sizes.sum() * widths.sum())) as advance:
        for j, d in enumerate(widths):
            X, asked = rng.random((sizes[-1], d)), rng.random((queries, d))
            for i, n in enumerate(sizes):
                with silenced():
                    found[:, i, j] = _measure(X[:n], asked, k)
                advance(int(n * d))
    shares, seconds = found[:4] / (queries * sizes[:, None]), found[4:] / queries
    scan, tree, screen = map(Cost, shares, seconds)
    return SearchCost(k, queries, sizes, widths, scan, tree, screen, shares[3])


def _check_work(sizes: Integers, widths: Integers, queries: int) -> None:
    check_memory(max(int(sizes[-1]), queries), int(widths[-1]))
    if (pairs := queries * int(sizes[-1])) > _MOST_PAIRS:
        raise InputError(
            f"A search would compute up to {pairs:,} distances at a time, and the limit is "
            f"{_MOST_PAIRS:,}. Ask for fewer rows or queries."
        )
    # Seconds for the builds, and for a tree that can skip nothing.
    a_row = 3e-6 + 3e-7 * widths + queries * (4e-9 + 2e-9 * widths)
    seconds = sizes.sum() * a_row.sum() + len(sizes) * len(widths) * (0.01 + 2e-5 * queries)
    trials.check_time("At worst, these searches", seconds, "queries")


def _measure(X: Floats, queries: Floats, k: int) -> list[float]:
    """Give the pairs that each method compares, the screen's candidates, and each one's time."""
    from sklearn.neighbors import KDTree

    from vicinal.search.exact.screen import count_pairs
    from vicinal.search.index import Index
    from vicinal.search.plan import forced_route

    def timed(search: Callable[..., Any]) -> float:
        start = process_time()
        search(queries, k)
        return process_time() - start

    def timed_on(route: Any) -> float:
        with forced_route(route):
            index = Index(X, n_jobs=1)
        index.query(queries, k)  # The first call builds the screen.
        return timed(index.query)

    tree = KDTree(X)
    tree_seconds, (screened, candidates) = timed(tree.query), count_pairs(X, queries, k)
    pairs = len(X) * len(queries), tree.get_n_calls(), screened, candidates
    return [*pairs, timed_on("scan"), tree_seconds, timed_on("screen")]


@text_lines.register
def _lines(record: SearchCost) -> list[Line]:
    def columns(at: tuple[int | slice, int | slice]) -> dict[str, list[str]]:
        costs = {"Scan": record.scan, "Tree": record.tree, "Screen": record.screen}
        shown = {name: list(map(percent, cost.share[at])) for name, cost in costs.items()}
        shown["Candidates"] = list(map(percent, record.candidates[at]))
        for name, cost in costs.items():
            shown[f"{name} time"] = [f"{1e6 * each:,.1f}" for each in cost.seconds[at]]
        return shown

    return [
        (
            "Counted",
            f"The share of uniform rows in the unit cube that an exact {record.k:,}-NN search "
            f"compares with a query, averaged over {counted(record.queries, 'query point')}. "
            "A scan takes all rows by definition. scikit-learn's k-d tree and vicinal's screen "
            "skip distant leaves. The screen compares only 8-bit codes, and the candidates are the "
            "rows that it must then compare more precisely.",
        ),
        ("Timed", "CPU microseconds per query, measured on this computer, without the builds."),
        ("", f"With {counted(record.rows[-1], 'row')}:"),
        *table("Dimension", record.dimensions, columns(np.s_[-1, :])),
        ("", f"In {counted(record.dimensions[record.moderate_dimension_index], 'dimension')}:"),
        *table("Rows", record.rows, columns(np.s_[:, record.moderate_dimension_index])),
    ]
