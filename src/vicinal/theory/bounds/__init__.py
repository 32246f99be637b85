"""Probability bounds, as functions of plain numbers.

A bound ties together the rows n, a margin or bound, and the chance delta that it fails. Where
the names end in `_probability`, `_epsilon` or `_upper`, and `_sample_size`, each solves the same
inequality for one of the three.
"""
