"""The errors that a user can fix."""


class InputError(ValueError):
    """Raised for data, a file or an argument that vicinal cannot use.

    The message says what is wrong and how to fix it. It is a subclass of `ValueError`.
    """


class NotFiniteError(InputError):
    """A NaN or an infinity at a row and column, counted from 0, of the argument `name`."""

    def __init__(self, name: str, row: int, column: int, is_nan: bool) -> None:
        super().__init__(name, row, column, is_nan)  # so that a cluster's worker can pickle it
        self.name, self.row, self.column, self.is_nan = name, row, column, is_nan

    def __str__(self) -> str:
        return (
            f"{self.name} contains {'NaN' if self.is_nan else 'infinity'} at row {self.row}, "
            f"column {self.column}. Fill in or drop values that are not finite."
        )


class InstallationError(ImportError):
    """The compiled kernels are missing, unreadable, out of date, or not made for this CPU."""
