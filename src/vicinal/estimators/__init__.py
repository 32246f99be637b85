"""The scikit-learn estimators. Pickles name each class's module, so a class must not move.

The neighbors estimators extend `base.NeighborSearch`, which owns the index. Those with targets do
so through `voting.NeighborVote`, and `voters` finds the rows that vote.
"""
