"""A refinement of the vote: neural distances weigh the neighbors, and boosted trees adjust them.

`tuning` learns an `Ensemble` of `members`, each of which has a `network` and a `trend`.
"""
