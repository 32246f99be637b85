"""HANDOFF: these moved to `records`."""

from vicinal.model.guarantee.records import (
    describe_error,
    findings,
    group_column,
    known_error,
    measured_error,
)

__all__ = ["describe_error", "findings", "group_column", "known_error", "measured_error"]
