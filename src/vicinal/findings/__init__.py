"""The findings of a report: what a model and its rows say about the task.

Each finding is a folder. Its `measure.py` turns a `ReportContext` into a frozen record, and holds
the `METHOD` text that the page shows. Its `show.py` puts the record into words and charts, and ends
with a `Finding`. `catalog.py` lists those. `column_weights/` is the shortest example.
"""
