"""The error for mistakes that a user can mend."""


class InputError(ValueError):
    """A file, option or setting is unusable. The message is one line that names the cause."""
