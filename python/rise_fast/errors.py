"""The errors that a user can cause and cure."""


class RiseError(Exception):
    """Bad input, a missing device or a mismatched file. The message names the cause."""


class ImageError(RiseError):
    """One picture or mask cannot be read."""
