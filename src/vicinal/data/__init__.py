"""Tables and arrays in, one typed `Dataset` out, which remembers its source lines.

`formats` and `pictures` give a `Table` or a `RawArray` of raw cells. `columns` decides what each
column means, and `assembly` puts them together. The entries are `read` for training rows, `match`
for new rows by a stored schema, and `points` for rows with no target.
"""
