"""The exact search over a Dask array, on the workers of a Dask cluster.

`index` is the public class. It turns the array (`inputs`) into `shards`, and `search` sends
`queries` to them. `worker` is the code that runs beside a shard, and `client` and `tasks` talk to
Dask.
"""

from vicinal.distributed.client import connected
from vicinal.distributed.index import Index
from vicinal.distributed.inputs import read_shards

__all__ = ["Index", "connected", "read_shards"]
