"""The options of `chaoslab serve` that belong to one back end."""

from chaoslab_server.backends import BACKENDS
from tools.reference import row


def table() -> str:
    rows = ["| Back end | Option | Default | Meaning |", "|---|---|---|---|"]
    for name, backend in BACKENDS.items():
        for option in backend.options:
            default = " or else ".join(f"`{it}`" for it in (option.variable, option.default) if it)
            typed, meaning = f"`--{option.name} {option.metavar}`", option.help.rstrip(".")
            rows.append(
                row(f"`{name}`", typed, default or "None", meaning[0].upper() + meaning[1:])
            )
    return "\n".join(rows)
