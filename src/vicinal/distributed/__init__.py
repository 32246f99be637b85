"""The exact search over a Dask array, on the workers of a Dask cluster."""

from vicinal.distributed import extra  # noqa: F401
from vicinal.distributed.connection import connected
from vicinal.distributed.files import read_shards
from vicinal.distributed.index import Index

__all__ = ["Index", "connected", "read_shards"]
