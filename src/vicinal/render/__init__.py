"""The means of showing results: text, JSON, CSV, charts, the HTML page and progress bars.

Nothing is measured here, and no module knows any finding or experiment.
"""
