"""The nearest-neighbor theorems: the Bayes rule, 1-NN's risk, and the curse of dimensionality."""
