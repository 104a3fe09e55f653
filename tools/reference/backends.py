"""The back ends, and what each needs."""

from chaoslab_server.backends import OUTSIDE_BACKENDS
from tools.reference import row


def table() -> str:
    rows = ["| Back end | Install, in a clone | Program |", "|---|---|---|"]
    for name, backend in OUTSIDE_BACKENDS.items():
        install = f"`.venv/bin/pip install -e '.[{backend.extra}]'`"
        program = backend.program
        needed = f"`{program.command}`: {program.install}" if program else "None"
        rows.append(row(f"`{name}`", install, needed))
    return "\n".join(rows)
