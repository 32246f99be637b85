"""The report as one HTML file that runs no script and loads nothing.

>>> page = Page("churn.csv", "Predicting Churn", [], [KeyPoint("Next", ["a < b"])], [], False)
>>> "a &lt; b" in render(page)
True
"""

from vicinal.render.page.content import Figure, KeyPoint, Page
from vicinal.render.page.document import framed, is_page, render

__all__ = ["Figure", "KeyPoint", "Page", "framed", "is_page", "render"]
