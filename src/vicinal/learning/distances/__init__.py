"""The distances that a model can learn."""
