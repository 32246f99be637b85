"""Sweeps over a parameter, of which only some values are among the quick tests."""

import pytest


def sweep(names, quick, slow, indirect=False):
    """Parametrize a test by both lists. Each value for several names is a tuple."""
    cases = [each if isinstance(names, tuple) else (each,) for each in slow]
    marked = [pytest.param(*case, marks=pytest.mark.slow) for case in cases]
    return pytest.mark.parametrize(names, [*quick, *marked], indirect=indirect)
