"""From labeled rows to a predictor, without scikit-learn.

`tuning` is the entry. It has `distances` choose a distance on held-out `folds` of a
`training_set`, and `vote_tuning` choose how the neighbors answer. An `ensemble` may then weigh and
move them. The result is a `predictor`. docs/distance.md and docs/ensemble.md describe the method.
"""
