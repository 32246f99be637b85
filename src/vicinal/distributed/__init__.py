"""Exact nearest-neighbor search over a Dask array, on the workers of a Dask cluster.

It needs the `distributed` extra. `read_shards` opens a folder of `.npy` files as a Dask array,
`connected` connects to a running scheduler, and `Index` searches the array.
"""

from vicinal.distributed.client import connected
from vicinal.distributed.folder import read_shards
from vicinal.distributed.index import Index

__all__ = ["Index", "connected", "read_shards"]
