"""How low the error of any model could be."""
