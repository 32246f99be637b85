"""Rows searched a part at a time, with the answer that all of them together would give.

An index that changes has `mutable` rows with their `ids`, and a query sees a `snapshot` of them.
Rows that stay in a file or on a cluster are `shard`s, which are never all at hand at once.
"""
