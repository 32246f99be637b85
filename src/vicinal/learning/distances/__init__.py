"""The distances that a model can learn.

`interface` says what a distance does, and code outside this package relies on nothing else.
`choice` lists the candidates and compares them. To add one, subclass `Candidate` or
`ColumnDistance` in a file of its own, and put it in `choice.CANDIDATES`.
"""
