"""The error against the number of neighbors."""
