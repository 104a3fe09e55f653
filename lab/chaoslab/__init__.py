"""The lab: scenarios, faults, the link, the gateway and the engines that run them.

The names here are the Python API. All else in the package may change without notice.
"""

from chaoslab.api import (
    Finding,
    Options,
    Result,
    RunResult,
    TargetResult,
    check,
    run,
    run_async,
    verify,
)
from chaoslab.errors import LabError, UsageError

__all__ = [
    "Finding",
    "LabError",
    "Options",
    "Result",
    "RunResult",
    "TargetResult",
    "UsageError",
    "check",
    "run",
    "run_async",
    "verify",
]
