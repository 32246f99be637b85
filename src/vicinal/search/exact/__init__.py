"""What the engine uses to search dense rows exactly.

`screen` has the searchers, and `axes` chooses their projection. `scaling` says how the rows are
stored, and `overflow` serves values whose squares do not fit in a float.
"""
