"""The screen of dense rows, which skips a row only by a bound that docs/exactness.md proves.

`traverse` walks a `tree`, screens its leaves by `tile`, and refines long rows by their `sketches`.
`device` checks what a GPU proposes.
"""
