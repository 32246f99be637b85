"""Exact and approximate nearest neighbors.

An `index` checks its input by `validation`, and hands it to a `backend`: the `engine` for dense
rows, or one from `metrics/`, `segments/` or `approximate/`. The `plan` chooses how it runs.
"""
