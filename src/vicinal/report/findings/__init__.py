"""Each finding in words, plots and tables, which the page and the terminal lay out."""
