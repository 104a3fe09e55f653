"""`chaoslab advise`."""


def advise() -> None:
    """Say which pattern the usual advice picks for a workload, and put that to the test."""
    raise NotImplementedError
