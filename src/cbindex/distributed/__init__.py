"""Beyond one machine, on dask.distributed. See docs/distributed.md."""

from cbindex.distributed.cluster import MissingShardError, connect
from cbindex.distributed.extraction import add_files
from cbindex.distributed.sharded import PartialWriteError, ShardedCollection, create, open

__all__ = ["MissingShardError", "PartialWriteError", "ShardedCollection", "add_files", "connect", "create", "open"]
