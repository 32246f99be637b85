"""Errors, progress and the archive format: plumbing that knows nothing of the subject."""
