"""VC theory: counting dichotomies, and the generalization bounds that follow from the counts."""
