"""A test of a back end skips without what that needs, and fails where CI is set."""

import pytest

from chaoslab.systems.reference.backends.requirements import lacking
from chaoslab_server.backends import BACKENDS
from lab_runs import needs

ALL = [
    pytest.param(name, marks=[] if backend.embedded else pytest.mark.programs)
    for name, backend in BACKENDS.items()
]
OUTSIDE = [each for each in ALL if each.marks]


def needs_backend(name):
    if not BACKENDS[name].embedded:
        missing = lacking(BACKENDS[name], private=True)
        needs(not missing, f"{name}. {' '.join(missing)}")
    return name
