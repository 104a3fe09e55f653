"""The trials and the runs as a part of docs/fidelity.md."""

from collections.abc import Sequence
from itertools import groupby

from tools.validate.engines.comparison import Comparison
from tools.validate.engines.fragment import table
from tools.validate.nginx.cases import Case
from tools.validate.nginx.ends import Seen
from tools.validate.nginx.wire import Trial

CHART = "nginx.png"

_LIMITS = (
    '`buffering = "nginx"` is nginx with HTTP/1.0 to the server and 4 kB buffers. For one that '
    "uses HTTP/1.1, or gzip, take the settings in the table.",
    "With `--nginx` the gateway stays in front, to count requests and witness submits, and it "
    "still enacts `capacity` and `outage`. nginx's limits on body size and keep-alive are lifted.",
)


def fragment(version: str, trials: Sequence[Trial], runs: Sequence[Comparison]) -> str:
    method = (
        f"A scripted server answers one request through nginx {version}, and one through the "
        "gateway with the settings that model it. After each of the server's steps, the device "
        "must have had the same status, the same number of bytes and the same ending from both."
    )
    heads = ["Case", "Modelled by", "From nginx, step by step", "From the gateway"]
    rows = [heads, ["---"] * len(heads), *map(_row, trials)]
    whole = (
        "Whole runs, with the real server and clients, are then held to the bounds that `sim` "
        "and `live` are."
    )
    limits = [f"{t.case.name}: {t.case.limit}" for t in trials if t.case.limit] + list(_LIMITS)
    parts = [
        method,
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        f"![Bytes that reach the device as a stream is written](fidelity/{CHART})",
        f"{whole} {table(runs, live='`--nginx`')}",
        "\n".join(f"- {limit}" for limit in limits),
    ]
    return "\n\n".join(parts) + "\n"


def _row(trial: Trial) -> list[str]:
    gateway = "The same" if trial.agrees else story(trial.gateway)
    if trial.fails:
        gateway = f"**Unexpected**: {gateway}"
    elif not trial.agrees:
        gateway = f"A limit: {gateway}"
    return [trial.case.name, _settings(trial.case), story(trial.nginx), gateway]


def _settings(case: Case) -> str:
    proxy = case.proxy
    settings = [f'`buffering = "{proxy.buffering}"`']
    if proxy.buffering == "nginx" and not (case.modelled_header or case.upgrade):
        settings.append("the flaw `no-accel-header`")
    settings += ["`idle_timeout`"] if proxy.idle_timeout else []
    settings += [] if proxy.websocket else ["`websocket = false`"]
    return ", ".join(settings)


def story(steps: Sequence[Seen]) -> str:
    told, status = [], None
    for seen, same in groupby(steps):
        words = [] if seen.status == status else [str(seen.status)]
        if seen.status in (101, 200):
            words.append(f"{seen.body_bytes:,} B")
            words += [] if seen.state == "open" else [seen.state]
        repeats, status = len(list(same)), seen.status
        told.append((", ".join(words) or "nothing") + (f" ({repeats} steps)" * (repeats > 1)))
    return " → ".join(told)
