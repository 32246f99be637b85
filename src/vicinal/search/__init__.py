"""Exact neighbor search: numeric rows in, neighbors out."""
