"""How a regression errs."""
