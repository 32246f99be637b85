"""How well the probabilities rank the rows, and whether they come true."""
