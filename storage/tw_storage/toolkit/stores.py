"""Writing aligned stores, and matching their series and channels."""

from ..aligned.partition import PartitionWriter
from ..aligned.removal import follow_removals, stores_beside
from ..aligned.summary import Summary
from ..aligned.writer import AlignedUpdate, Provenance, update_aligned
from ..readers.names import match
from ..series.reader import ID_HASH, hash_ids, read_ledger
from ..units import converted

__all__ = [
    "ID_HASH",
    "AlignedUpdate",
    "PartitionWriter",
    "Provenance",
    "Summary",
    "converted",
    "follow_removals",
    "hash_ids",
    "match",
    "read_ledger",
    "stores_beside",
    "update_aligned",
]
