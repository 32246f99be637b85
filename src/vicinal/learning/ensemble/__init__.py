"""A second opinion on a row's neighbors: neural distances weigh them, and a trend moves them.

`tuning` learns an `Ensemble` of `members`, each of which has a `network` and a `trend` that read
rows through `encoders`. `voters` applies it to a search's results.
docs/ensemble.md describes the method.
"""
