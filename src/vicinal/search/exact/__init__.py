"""What the engine uses to search dense rows exactly.

A `searcher` is a `scan` or a `screen`, whose projection `axes` chooses, and `costs` compares them.
`radius` drives one for a search by radius. `stored` leads from queries to keys to distances, by
the rules of `scaling`, and `overflow` serves values whose squares do not fit in a float.
"""
