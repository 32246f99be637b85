"""What a model and its rows say about the task. One finding a file, each a plain record."""
