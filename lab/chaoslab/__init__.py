"""The lab: scenarios, faults, the link, the gateway and the engines that run them.

The names here are the Python API. All else in the package may change without notice.
"""

from chaoslab.errors import LabError, UsageError
from chaoslab.python_api import Options, run, run_async
from chaoslab.result import Result, RunResult

__all__ = ["LabError", "Options", "Result", "RunResult", "UsageError", "run", "run_async"]
