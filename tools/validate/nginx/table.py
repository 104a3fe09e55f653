"""The trials as a data file."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from tools.results import tables
from tools.validate.nginx.cases import Case
from tools.validate.nginx.ends import Seen
from tools.validate.nginx.wire import Trial


def write(path: Path, version: str, trials: Sequence[Trial]) -> None:
    tables.write(path, [*map(_row, trials)])
    tables.note_conditions(path, {"version": f"nginx {version}"})


def _row(trial: Trial) -> tables.Row:
    return {
        "case": trial.case.name,
        "modelled_by": _settings(trial.case),
        "agreement": "UNEXPECTED" if trial.fails else "agrees" if trial.agrees else "stated limit",
        "from_nginx_step_by_step": story(trial.nginx),
        "from_the_gateway_step_by_step": story(trial.gateway),
        "known_difference": trial.case.limit,
    }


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
