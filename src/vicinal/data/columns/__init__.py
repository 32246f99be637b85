"""What a column of cells means, and how more cells of it are read."""
