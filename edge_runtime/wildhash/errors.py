"""The one exception that front ends turn into a plain message."""


class WildhashError(Exception):
    """A fault the user can act on. The message names the cause and the way out."""


class Missing(WildhashError):
    """What was asked for by id is not there, or no longer."""
