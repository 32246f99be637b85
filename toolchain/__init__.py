"""Builds the kernels into a library for each CPU target. It is needed only to build vicinal.

`compiler` has Numba and LLVM turn the kernels into object code, with the vector operations of
`simd` and the `entry_points` that Python calls. `libraries` runs it for each target and links the
results, for `make kernels` and for the `wheel` hook.
"""
