"""The distances that a model can learn. Other code knows each only as a `base.Distance`.

To add one for tables, subclass `ColumnDistance`, or `Candidate` for another form, and list it in
`distance_tuning.CANDIDATES`. Fitting, saving, the summary and the report then work with it.
"""
