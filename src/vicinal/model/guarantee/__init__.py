"""What the test rows prove: the bound on the error, and calibrated sets and intervals."""
