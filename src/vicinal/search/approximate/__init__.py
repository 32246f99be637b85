"""The exact search, confined to the cells of rows that are nearest to each query.

`centroids` divides the rows, `cells` searches them, `recall` bounds what a number of cells finds,
and `policy` decides how a batch is answered.
"""
