"""How many directions the rows vary in."""
