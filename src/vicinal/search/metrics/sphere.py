"""Great-circle distance, by the chord between points on the unit sphere."""

import numpy as np

from vicinal.base.errors import InputError
from vicinal.search.arrays import Array, Floats, Integers
from vicinal.search.backend import Backend, Neighborhoods
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.mapped import MappedSearch

_SLACK = 1 + 1e-6  # a pole in float32 lies just past pi / 2
_LIMITS = np.array([np.pi / 2, 2 * np.pi]) * _SLACK


def build(name: str, matrix: Array, parameters: Parameters, n_jobs: int | None) -> Backend:
    if matrix.shape[1] != 2:
        raise InputError(
            f"Haversine distance only valid in 2 dimensions, but X has {matrix.shape[1]} columns. "
            "Give latitude and then longitude, in radians."
        )
    return SphereSearch(matrix, _on_sphere, 2, n_jobs)


class SphereSearch(MappedSearch):
    def nearest(self, queries: Array | None, k: int) -> tuple[Floats, Integers]:
        chords, ids = super().nearest(queries, k)
        return _to_angles(chords), ids

    def within(self, queries: Array | None, radii: Floats, by_index: bool) -> Neighborhoods:
        found = super().within(queries, 2 * np.sin(np.minimum(radii, np.pi) / 2) * _SLACK, by_index)
        return found.keeping(_to_angles(found.distances) <= radii[found.owners()])


def _on_sphere(rows: Array) -> Floats:
    angles = np.array(rows.T, np.float64, order="C")
    if (outside := np.abs(angles) > _LIMITS[:, None]).any():
        point = tuple(rows[outside.any(axis=0).argmax()].tolist())
        raise InputError(
            f"The haversine metric takes (latitude, longitude) in radians, and {point} is out of "
            "range. Put latitude first, and convert degrees with numpy.radians."
        )
    sines, cosines = np.sin(angles), np.cos(angles)
    return np.column_stack((cosines[0] * cosines[1], cosines[0] * sines[1], sines[0]))


def _to_angles(chords: Floats) -> Floats:
    """Convert in place."""
    chords /= 2
    np.arcsin(np.minimum(chords, 1, out=chords), out=chords)
    chords *= 2
    return chords
