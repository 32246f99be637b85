"""Learning a distance and a vote from labeled rows, without scikit-learn.

`choice` is the entry. It starts from `plain` scaling, learns `column_weights` and a `linear_map`
by descending the loss of a `soft_vote`, and compares these embeddings on `held_out` rows.
`voting` then chooses how the neighbors answer. docs/distance.md describes the method.
"""
