"""Which classes the model confuses."""
