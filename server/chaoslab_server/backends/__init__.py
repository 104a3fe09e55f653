"""The back ends that can run jobs: one `Backend` record each. See docs/extending/backend.md.

Scenarios and `--help` read this, so a record's module imports nothing slow and no optional extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Literal

from chaoslab_server.backends.record import Backend

MODULES = (
    "pool",
    "bullmq",
    "temporal",
)

_RECORDS: list[Backend] = [import_module(f"{__name__}.{name}").BACKEND for name in MODULES]
BACKENDS = {backend.name: backend for backend in _RECORDS}
# Those with a worker process of their own.
OUTSIDE_BACKENDS = {name: backend for name, backend in BACKENDS.items() if not backend.embedded}

if TYPE_CHECKING:
    BackendName = str
else:
    BackendName = Literal[tuple(BACKENDS)]
