"""The `PCA` estimator, in the module that its pickles name. `learning.pca` does the work."""
