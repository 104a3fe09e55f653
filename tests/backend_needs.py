"""A test of BullMQ or Temporal skips without it, and fails where CI is set."""

import pytest

from chaoslab.systems.reference.backends.needs import lacking
from lab_runs import needs

OUTSIDE = [pytest.param(name, marks=pytest.mark.programs) for name in ("bullmq", "temporal")]
ALL = ["pool", *OUTSIDE]


def needs_backend(backend):
    if backend != "pool":
        missing = lacking(backend, private=True)
        needs(not missing, f"{backend}. {' '.join(missing)}")
    return backend
