"""How an [[expect]] table spells each metric's amount."""

from chaoslab_reports.checker.metrics import METRICS

_AMOUNTS = {
    "operations": 'Whole number, or `all` for the number of operations | `"all"`, `"> 0"`',
    "count": 'Whole number | `0`, `"<= 200"`',
    "seconds": 'Time; here a bare number is seconds | `"<= 2s"`, `"< 0.5"`',
    "share": 'Share | `">= 90%"`, `"< 0.1"`',
    "number": 'Number | `"< 12.5"`',
}


def table() -> str:
    names: dict[str, list[str]] = {kind: [] for kind in _AMOUNTS}
    for name, metric in METRICS.items():
        names["operations" if metric.counts_operations else metric.unit.kind].append(f"`{name}`")
    rows = (f"| {', '.join(names[kind])} | {amount} |" for kind, amount in _AMOUNTS.items())
    return "\n".join(["| Metrics | Amount | Examples |", "|---|---|---|", *rows])
