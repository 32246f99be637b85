"""Searches confined to the cells of an inverted file (IVF) that are nearest to each query.

`ranking` places the centroids. `ivf` searches some cells exactly, and `quantized` does so faster,
with a few more misses. `recall` bounds what a number of cells finds, `groups` keeps that true for
queries from new groups of rows, and `policy` calibrates and answers.
"""
