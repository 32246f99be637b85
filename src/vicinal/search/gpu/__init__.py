"""The exact search with its screen on a GPU. docs/gpu.md has the proof.

`devices` checks a device's name, and needs no PyTorch to be imported. `codes` rounds points to
float16, `card` multiplies them, and `tiles` picks the candidates out of the products. `bound` says
which of them the defining function must see, and `screen` puts these steps together.
"""
