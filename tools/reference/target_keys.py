"""The keys of a target file. Those that several of a job's routes share are listed once."""

from chaoslab.target_file.model import TABLES, Target
from chaoslab.target_file.schema import KEYS, REQUEST_KEYS, TOP_KEYS
from tools.reference.keys import defaults_of, entries


def table() -> str:
    times = {key: value for key, value in defaults_of(Target).items() if isinstance(value, float)}
    lines = entries(TOP_KEYS, times)
    lines += ["", "### Every route", "", *entries(REQUEST_KEYS, {})]
    own = {
        name: {key: each for key, each in keys.items() if key not in REQUEST_KEYS}
        for name, keys in KEYS.items()
    }
    routes = list(TABLES.values())
    shared = {
        key: each
        for name in routes
        for key, each in own[name].items()
        if sum(key in own[other] for other in routes) > 1
    }
    for name, keys in own.items():
        if name == routes[0]:
            heading = ", ".join(f"`[{each}]`" for each in routes)
            lines += ["", f"### {heading}", "", *entries(shared, {})]
        if name not in routes:
            heading = f"[[{name}]]" if name == "setup" else f"[{name}]"
            lines += ["", f"### `{heading}`", "", *entries(keys, {})]
        else:
            lines += entries({f"{name}.{k}": v for k, v in keys.items() if k not in shared}, {})
    return "\n".join(lines)
