"""Rows to review: label issues, conflicting duplicates and outliers."""
