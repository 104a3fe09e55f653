"""The presets of edges, with their sources and limits."""

from chaoslab.config.write import write_value
from chaoslab.gateway.presets import EDGES
from chaoslab.scenario.schema import KEYS
from tools.reference import entry


def table() -> str:
    lines = []
    for name, each in EDGES.items():
        keys = (f"`{k} = {write_value(v, KEYS['[proxy]'][k].unit)}`" for k, v in each.keys.items())
        words = f"""[{each.words}]({each.url} "{each.page}"), with {", ".join(keys)}"""
        lines += [entry(name, words), f"  - {each.limits}."]
    return "\n".join(lines)
