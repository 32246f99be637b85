"""Probability bounds, as functions of plain numbers."""
