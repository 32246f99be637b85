"""Finding the client of a cluster, or saying what is missing: Dask, a scheduler or workers."""

from collections.abc import Iterator
from contextlib import contextmanager

from vicinal.base.errors import InputError


class MissingExtra(InputError, ImportError):
    """Programs look for an ImportError, and the command line shows an InputError."""


# The package imports this module first, so the check covers all the others.
try:
    import dask.array  # noqa: F401
    from distributed import Client
except ImportError as error:
    raise MissingExtra(
        f"A search on a cluster needs Dask, which cannot be imported ({error}). Run "
        'pip install ".[distributed]" in the clone of vicinal.'
    ) from None

_SECONDS_TO_WAIT = 5


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """Connect to a running Dask scheduler, for the length of a `with` block.

    It waits 5 seconds for the scheduler and 5 for a worker, and then raises `InputError`.

    Parameters
    ----------
    address : str
        The scheduler's address, such as "tcp://127.0.0.1:8786".

    Yields
    ------
    dask.distributed.Client
        It is the current client inside the block, and is closed afterward.
    """
    advice = "Give the address that `dask scheduler` printed, such as tcp://127.0.0.1:8786."
    if not isinstance(address, str) or not address.strip():  # Dask would start a cluster
        raise InputError(f"{address!r} is not the address of a scheduler. {advice}")
    # A client that fails to connect must be closed here: left to the garbage collector, it can
    # deadlock the start of another. As the default, it would hang all later use of Dask.
    client = Client.__new__(Client)
    try:
        Client.__init__(client, address, timeout=_SECONDS_TO_WAIT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        client.close()
        raise InputError(f"No Dask scheduler answers at {address!r} ({error}). {advice}") from None
    with client, client.as_current():
        try:
            client.wait_for_workers(1, timeout=_SECONDS_TO_WAIT)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address} has no workers. Start some: dask worker {address}"
            ) from None
        yield client


def checked_client(client: object) -> Client:
    """The given client, or for None the current one."""
    if client is None:
        try:
            client = Client.current()
        except ValueError:
            raise InputError(
                "There is no Dask client. Create a dask.distributed.Client first, or pass one as "
                "client. On one machine, vicinal.Index needs none."
            ) from None
    if not isinstance(client, Client):
        raise InputError(f"client must be a dask.distributed.Client, not {client!r}.")
    if client.asynchronous:
        raise InputError("The Dask client is asynchronous. Give one that is not.")
    if client.status != "running":
        raise InputError(f"The Dask client is {client.status}. Connect a new one.")
    return client
