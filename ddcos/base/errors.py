"""The errors that end a command with a message and an exit status instead of a traceback."""


class DdcosError(Exception):
    """Something failed; the message names the cause, the place and the fix."""

    exit_status = 1


class Refused(DdcosError):
    """A well-formed request that cannot or must not be carried out."""


class BadInput(DdcosError):
    """Bad usage, or input that cannot be understood."""

    exit_status = 2
