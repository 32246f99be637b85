"""The one error that a user can mend."""


class InputError(ValueError):
    """Input that vicinal cannot use. The message names the cause and the cure."""
