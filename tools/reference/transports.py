"""The transports."""

from chaoslab.target_file.model import TABLES
from chaoslab_clients.transports import TRANSPORTS
from tools.reference import row


def table() -> str:
    rows = ["| Transport | What it is | Built-in strategy | Can fall back | A target needs |"]
    rows.append("|---|---|---|---|---|")
    for name, each in TRANSPORTS.items():
        strategy = f"`{each.strategy}`" if each.strategy else "none"
        needs = "It cannot run there" if each.holds_submit else f"`[{TABLES[each.route]}]`"
        falls_back = "yes" if each.streams else "no"
        rows.append(row(f"`{name}`", each.meaning, strategy, falls_back, needs))
    return "\n".join(rows)
