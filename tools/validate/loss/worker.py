"""What `workers.py` starts: one side of the comparison."""

import gc
import os
import pickle
import sys

from . import kernel, model
from .rows import Measured
from .workers import CannotRun, die_with


def main() -> None:
    die_with(int(sys.argv[2]))
    side, plan = sys.argv[1], pickle.loads(bytes.fromhex(sys.argv[3]))
    result: Measured | CannotRun
    if side == "model":
        os.nice(19)  # only the kernel's side is on the wall clock
        gc.freeze()
        gc.set_threshold(100_000, 50, 50)  # thousands of jobs are alive, and slow to look through
        result = model.measure(plan)
    else:
        try:
            result = kernel.measure(plan)
        except CannotRun as reason:
            result = reason
    pickle.dump(result, sys.stdout.buffer)


if __name__ == "__main__":
    main()
