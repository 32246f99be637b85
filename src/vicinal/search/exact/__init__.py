"""What the engine uses to search dense rows exactly.

A `searcher` is a scan or a `screen`, whose projection `axes` chooses, and `costs` compares them.
`radius` drives one for a search by radius. `stored` leads from queries to keys, which are distances
before any root, and on to distances, by the rules of `scaling`.
"""
