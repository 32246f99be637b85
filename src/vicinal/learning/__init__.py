"""From labeled rows to a predictor, without scikit-learn.

`tuning` is the entry point. On held-out `folds` of a `training_set`, `distance_tuning` chooses one
of the `distances` for a table, or `subspace_tuning` one for pixels and embeddings. `vote_tuning`
then chooses how the neighbors answer, and an `ensemble` may weigh and adjust them. The result is a
`predictor`.

The fields of the frozen dataclasses here are the keys of the model file.
"""
