"""Everything that is compiled, with the data layouts that it reads. Kernels allocate nothing.

`compiler`, `target` and `simd` are the toolchain. `rows` defines the dense distance, `row_filter`
says which rows a query may return, and `topk` collects them. The rest serve one search each.
"""
