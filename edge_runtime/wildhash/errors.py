"""The one exception that front ends turn into a plain message."""


class WildhashError(Exception):
    """A fault the user can act on. The message names the cause and the way out."""
