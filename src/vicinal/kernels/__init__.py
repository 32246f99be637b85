"""Everything that is compiled, with the data layouts that it reads. Kernels allocate nothing.

`target` chooses a library for the CPU, `library` calls into it, and `simd` has the vector
operations. `rows` defines the dense distance, `row_filter` says which rows a query may return, and
`topk` collects them. Each of the other modules serves one search or one learner.
"""
