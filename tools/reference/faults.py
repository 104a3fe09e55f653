"""The kinds of fault, and the keys of their own."""

from chaoslab.config.tables import keys_of
from chaoslab.faults.record import fault_types
from tools.reference import entry
from tools.reference.keys import defaults_of, entries, given

_WITHOUT_FOR = {
    "to the end": "",
    "back at once": ". Without `for`, it is back at once",
    "instant": ". It takes no `for`",
    "its own time": ". It takes no `for`",
}


def table() -> str:
    lines = []
    for name, kind in fault_types().items():
        lines.append(entry(name, kind.summary + _WITHOUT_FOR[kind.without_for]))
        own = entries(keys_of(kind.options), given(defaults_of(kind.options)))
        lines += [f"  {each}" for each in own]
    return "\n".join(lines)
