"""What the test rows prove: which of them count, and the bound on their error."""
