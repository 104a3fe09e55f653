"""A test of BullMQ or Temporal skips without it, and fails where CI is set."""

from chaoslab.systems.reference.backends.needs import lacking
from lab_runs import needs

OUTSIDE = ["bullmq", "temporal"]
ALL = ["pool", *OUTSIDE]


def needs_backend(backend):
    missing = [] if backend == "pool" else lacking(backend, private=True)
    needs(not missing, f"{backend}. {' '.join(missing)}")
    return backend
