"""From labeled rows to a predictor, without scikit-learn.

`tuning` is the entry. It has `distances` choose a distance on held-out `folds` of a
`training_set`, and `vote_tuning` choose how the neighbors answer. The result is a `predictor`.
docs/distance.md describes the method.
"""
