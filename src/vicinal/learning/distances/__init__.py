"""The distances that a model can learn. Other code knows each only as a `Distance`.

`choice` lists the candidates and compares them. To add one, subclass `Candidate` or
`ColumnDistance` in a file of its own, and put it in `choice.CANDIDATES`.
"""
