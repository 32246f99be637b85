"""The scikit-learn estimators. Pickles name each class's module, so a class must not move.

The neighbors estimators extend `base.NeighborSearch`, which owns the index, through one of the two
classes in `queries`: by count or by radius. Those with targets also extend `voting.NeighborVote`,
and `voters` finds the rows that vote.
"""
