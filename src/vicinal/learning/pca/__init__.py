"""Principal components without scikit-learn. `solvers.decompose` is the way in."""
