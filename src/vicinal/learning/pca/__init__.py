"""Principal components: the solvers, and projection onto the axes."""
