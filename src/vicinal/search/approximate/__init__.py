"""Searches confined to the cells of rows that are nearest to each query.

`centroids` and `cells` divide the rows. `probing` searches some cells exactly, and `skimming` does
so faster, with a few more misses. `recall` bounds what a number of cells finds, `groups` keeps that
true for queries from new groups of rows, and `policy` decides how a batch is answered.
"""
