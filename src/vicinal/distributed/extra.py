"""Importing this says how to install Dask, if it is missing."""

from vicinal.base.errors import InputError


class MissingExtra(InputError, ImportError):
    """Programs look for an ImportError, and the command line shows an InputError."""


try:
    import dask.array  # noqa: F401
    import distributed  # noqa: F401
except ImportError as error:
    raise MissingExtra(
        f"A search on a cluster needs Dask, which cannot be imported ({error}). Run "
        'pip install ".[distributed]" in the clone of vicinal.'
    ) from None
