"""Everything that is compiled. Kernels allocate nothing and make no choices of policy."""
