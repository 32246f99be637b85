"""Every metric, and the backend that searches by it."""

from vicinal.search.metrics.catalog import METRICS, NAN_METRICS, SPARSE_METRICS

__all__ = ["METRICS", "NAN_METRICS", "SPARSE_METRICS"]
