"""Great-circle distance, by the chord between points on the unit sphere."""

import numpy as np

from vicinal.base.arrays import Array, Floats
from vicinal.base.errors import InputError
from vicinal.search.metrics.catalog import Parameters
from vicinal.search.metrics.mapped import Bend, Space
from vicinal.search.survey import Survey

_SLACK = 1 + 1e-6  # a pole in float32 lies just past pi / 2
_LIMITS = np.array([np.pi / 2, 2 * np.pi]) * _SLACK


def space(name: str, survey: Survey, parameters: Parameters) -> Space:
    if survey.width != 2:
        raise InputError(
            f"Haversine distance only valid in 2 dimensions, but X has {survey.width} columns. "
            "Give latitude and then longitude, in radians."
        )
    return Space(2, "root", _on_sphere, Bend(_to_angles, _longer_chords))


def _longer_chords(angles: Floats) -> Floats:
    return 2 * np.sin(np.minimum(angles, np.pi) / 2) * _SLACK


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
