"""Which rows depend on each other, and the split that keeps them together.

`plan` is the entry. `structure` asks the detectors (`identifiers`, `time`, `clusters`, `templates`
and `pictures`) for links between rows, and `holdout` then splits at random, by group or by time.
`duplicates`, `synthetic` and `leaks` find the rows and columns that would flatter a test.
`copies` asks the same detectors for the rows that merely repeat others, with no target.
"""
