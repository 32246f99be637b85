"""The screen of dense rows, which skips a row only if a proven bound puts it out of range.

`traverse` walks a `tree`, screens its leaves by `tile`, and refines long rows by their `sketches`.
`inner_product` is the screen of that metric, and `device` checks what a GPU proposes.
"""
