"""`fit`, `load`, `diagnose`, `certify` and `find_duplicates`, and the results that they return.

Each is imported from its own module, so that predicting loads no SciPy, scikit-learn or matplotlib.
"""
