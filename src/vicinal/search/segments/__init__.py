"""Rows searched a part at a time, with the answer that all of them together would give.

A `ShardSpec` holds what the metric takes from all the rows, so each `Shard` gives a pair the same
distance. Its answers come `Ranked`, and `merged` joins them in the order of a single search.
"""
