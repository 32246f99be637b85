"""Principal components: `solvers` finds the axes, `codes` applies them, `estimator` wraps both.

Only `estimator` imports scikit-learn.
"""
