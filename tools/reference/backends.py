"""The back ends, and what each needs."""

from chaoslab_server.backends import BACKENDS
from tools.reference import row


def table() -> str:
    rows = ["| Back end | Install, in a clone | Program |", "|---|---|---|"]
    for name, backend in BACKENDS.items():
        install = "" if backend.embedded else f"`.venv/bin/pip install -e '.[{backend.extra}]'`"
        program = backend.program
        needed = f"`{program.command}`: {program.install}" if program else "None"
        rows.append(row(f"`{name}`", install, needed))
    return "\n".join(rows)
