"""Exact and approximate nearest neighbors.

An `index` checks its input by `validation`, and hands it to a `backend`: the one in `exact/`, or
one from `metrics/`, `segments/` or `approximate/`. The `plan` chooses how it runs.
"""
