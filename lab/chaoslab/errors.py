"""Failures that end a command with a message, and never with a traceback."""


class UsageError(Exception):
    """Bad usage or input, or a missing tool. Exit status 2."""


class LabError(Exception):
    """The lab itself failed. Exit status 3."""
