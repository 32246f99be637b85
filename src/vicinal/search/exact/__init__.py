"""The exact search of dense rows by a Minkowski distance.

`engine` answers queries by way of a searcher from `screen`, whose projection `axes` chooses.
`scaling` says how the rows are stored, and `overflow` serves values whose squares do not fit.
"""
