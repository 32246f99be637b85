"""Which true neighbors a skim cannot miss, and from how many cells on."""

import numpy as np

from vicinal.base.arrays import Array, Integers
from vicinal.kernels.compiler import kernel
from vicinal.search.approximate.cells import Cells
from vicinal.search.approximate.rough_codes import encode, set_center
from vicinal.search.approximate.skim import Workspace, allowed_square, new_workspace
from vicinal.search.keys import Norm, reach_of, squared_key
from vicinal.search.leaves import Leaves
from vicinal.search.rounding import round_to_bytes
from vicinal.search.rows import Rows, read_row
from vicinal.search.tile import LIMIT


def sure_ranks(cells: Cells, queries: Rows, neighbors: Integers, own: Integers | None) -> Integers:
    """For each true neighbor, a number of cells past which it is found, whatever else is.

    `own` holds the queries' own row numbers if the search is `mutual_graph`.
    """
    rows, uniform, never = cells.rows, cells.tree.uniform, len(cells.sizes)
    neighbors, work = np.ascontiguousarray(neighbors), new_workspace(cells.tree, rows.width)

    def passes(nodes: Integers, returned: bool) -> Array:
        sure = np.empty(neighbors.shape, bool)
        _check(rows, cells.norm, cells.leaves, queries, neighbors, nodes, returned, work, sure)
        return sure

    theirs = cells.nodes_of(neighbors)
    ranks = cells.ranks(queries, np.arange(queries.size), cells.cell_of_row[neighbors])
    ranks[~(passes(theirs, False) | uniform[theirs])] = never
    if own is None:
        return ranks
    homes = np.repeat(cells.nodes_of(own)[:, None], neighbors.shape[1], axis=1)
    home_cells = cells.cell_of_node[homes]
    returns = cells.ranks(rows, neighbors.ravel(), home_cells.reshape(-1, 1)).reshape(ranks.shape)
    visits = passes(homes, True) & ~uniform[homes] & (home_cells != cells.cell_of_row[neighbors])
    if len(rows.factors):
        visits &= rows.factors[neighbors] != 0
    return np.minimum(ranks, np.where(visits, returns, never))


@kernel
def _check(
    rows: Rows,
    norm: Norm,
    leaves: Leaves,
    queries: Rows,
    neighbors: Integers,
    nodes: Integers,
    returned: bool,
    work: Workspace,
    sure: Array,
) -> None:
    """Code each pair as its leaf does, with the neighbor as the visitor if `returned`.

    No limit of a query is ever below the one that its last true neighbor sets.
    """
    coder, point = work.coder, work.points[0]
    for query in range(len(neighbors)):
        read_row(queries, query, point, 0)
        reach = reach_of(squared_key(rows, neighbors[query, -1], work.points, 0), norm)
        for rank, node in enumerate(nodes[query]):
            center, scale, row = leaves.centers[node], leaves.scales[node], neighbors[query, rank]
            set_center(coder, center)
            encode(coder, rows if returned else queries, row if returned else query, scale)
            read_row(queries if returned else rows, query if returned else row, point, 0)
            round_to_bytes(point, center, scale, LIMIT, False, coder.tile.codes)
            squares = 0
            for j in range(rows.width):
                squares += (coder.codes[j] - coder.tile.codes[j]) ** 2
            sure[query, rank] = squares + 1 <= allowed_square(reach, scale, rows.width)
