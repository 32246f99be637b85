"""The report as one HTML file that runs no script and loads nothing.

>>> page = Page("churn.csv", "Predicting Churn", [], [Point("Next", ["a < b"])], [], False)
>>> "a &lt; b" in render(page)
True
"""

from vicinal.render.page.document import framed, is_page, render
from vicinal.render.page.section import Figure, Page, Point

__all__ = ["Figure", "Page", "Point", "framed", "is_page", "render"]
