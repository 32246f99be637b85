"""Hypothesis classes: their dichotomies on given points, and their growth functions.

A labeling is kept as a mask: an integer whose bit i is the label of point i. Each class lists
its masks in exact arithmetic, and finds the hypothesis behind one only when it is asked for.

`base` has the interface. The classes are in `boxes`, `convex`, `half_spaces`, `finite` and
`custom`, and `linear_algebra` holds their exact geometry.
"""
