"""The presets of libraries, with their sources and limits."""

from chaoslab_clients.presets import LIBRARIES
from tools.reference import entry


def table() -> str:
    lines = []
    for name, each in LIBRARIES.items():
        url = f"https://www.npmjs.com/package/{each.package}/v/{each.version}"
        source = f"Read from [version {each.version}]({url}): {each.files}"
        lines += [entry(name, f"{each.behaviour}. {source}"), f"  - {each.limits}."]
    return "\n".join(lines)
