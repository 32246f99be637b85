"""Which rows depend on each other, and the split that keeps them together."""
