"""The distributions by name, for the command line."""

from collections.abc import Callable
from inspect import signature

from vicinal.base.errors import InputError
from vicinal.theory.distributions import cube, curves, gaussians, points
from vicinal.theory.distributions.interface import Distribution

NAMES: dict[str, Callable[..., Distribution]] = {
    "wave": cube.Wave,
    "linear": cube.LinearEta,
    "checkerboard": cube.Checkerboard,
    "gaussians": gaussians.TwoGaussians,
    "simplex": gaussians.SimplexGaussians,
    "scaled": gaussians.ScaledGaussians,
    "xor": gaussians.XorGaussians,
    "grid": points.Grid,
    "sine": curves.SineCurve,
    "friedman": curves.Friedman,
}


def named(name: str, /, **settings: float) -> Distribution:
    """Make a distribution from its short name.

    Parameters
    ----------
    name : str
        A key of `NAMES`.
    **settings
        The arguments of its class.

    Returns
    -------
    Classification or Regression

    Examples
    --------
    >>> named("gaussians", separation=3)
    <TwoGaussians: two Gaussians 3 apart in 2 dimensions>
    """
    make = NAMES.get(str(name).strip().lower())
    if make is None:
        raise InputError(f"No distribution is named {name!r}. Choose from {', '.join(NAMES)}.")
    known = signature(make).parameters
    for setting in settings:
        if setting not in known:
            offered = ", ".join(f"{each.name}={each.default}" for each in known.values())
            raise InputError(f"{name} has no setting {setting!r}. It has {offered}.")
    return make(**settings)
