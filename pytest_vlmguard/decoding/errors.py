"""The error by which the decoders give up."""


class UnmaskLimitError(Exception):
    """The request is past the bound on work: too long, or encoded in too many layers.

    Part of it is unread, so it must be blocked.
    """
