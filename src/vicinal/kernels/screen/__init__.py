"""The kernels of the exact search of dense rows, which skip a row only by a proven bound.

`scan` needs no build. `traverse` walks a `tree`, screens its leaves by `tile`, and refines long
rows by their `sketches`. `device` checks what a GPU proposes. docs/exactness.md has the proofs.
"""
