"""Split, encode, tune, freeze and certify. Nothing here knows of input formats."""
