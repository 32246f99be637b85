"""The scan, which needs no build. It scores every pair, and verifies those that may be in range.

A score estimates the Manhattan or the squared Euclidean distance, from float32 differences. In
`scan`, a few queries pass over the rows one by one. More go in `panels`, one query to a lane,
against a `block` of rows that is centered once for them all. There, long Euclidean rows use
products of int16 codes.
"""
