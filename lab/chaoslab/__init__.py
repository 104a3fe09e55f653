"""The lab: scenarios, faults, the link, the gateway and the engines that run them.

The names here are the Python API. All else in the package may change without notice.
"""

from chaoslab.api import Options, Result, RunResult, run, run_async
from chaoslab.errors import LabError, UsageError

__all__ = ["LabError", "Options", "Result", "RunResult", "UsageError", "run", "run_async"]
