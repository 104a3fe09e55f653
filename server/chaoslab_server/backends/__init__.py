"""The back ends that run jobs: one `Backend` record each. See docs/how-to/extend-the-lab.md.

Scenarios and `--help` read this, so a record's module imports nothing slow and no optional extra.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Literal

from chaoslab_server.backends.record import Backend

MODULES = (
    "pool",
    "bullmq",
    "temporal",
    "sqs",
)

_RECORDS = {module: import_module(f"{__name__}.{module}").BACKEND for module in MODULES}
BACKENDS: dict[str, Backend] = {backend.name: backend for backend in _RECORDS.values()}
for _name in BACKENDS:
    if len(_files := [f"{module}.py" for module, it in _RECORDS.items() if it.name == _name]) > 1:
        raise ValueError(f'The back end "{_name}" is in both {" and ".join(_files)}.')
# Those with a worker process of their own.
OUTSIDE_BACKENDS = {name: backend for name, backend in BACKENDS.items() if not backend.embedded}

if TYPE_CHECKING:
    BackendName = str
else:
    BackendName = Literal[tuple(BACKENDS)]
