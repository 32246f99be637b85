"""What a model and its rows say about the task.

Each finding is a folder, whose `measure.py` gives a record and whose `show.py` puts that into words
and charts. `catalog.py` lists them.
"""
