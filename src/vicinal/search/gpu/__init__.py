"""The exact search with its screen on a GPU.

`devices` checks a device's name, and needs no PyTorch to be imported. `tiles` rounds the rows to
float16 and picks candidates out of the products that `card` computes. `screen` is the searcher.
"""
