"""The runs of `verify`: the best app that a target allows, and faults timed from its job.

It is the API that is on trial, so nothing here may harm a sound one's app by chance. Faults wait
until the job is accepted, patience waits until they are over, and the app's timers are short.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from chaoslab.config.from_dict import name_and_text
from chaoslab.config.times import write_time
from chaoslab.features.check.results import CheckResult
from chaoslab.features.hunt.aim import LONGEST_ABSENCE_S, NIGHT_UPTIME_S
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import without_file
from chaoslab.systems.target.against import against_app
from chaoslab.systems.target.session import new_salt
from chaoslab.target_file.model import TABLES, Preflight, Target
from chaoslab.target_file.probes import STREAM_PREFIXES
from chaoslab.target_file.scenarios import APP_SCENARIOS, SCENARIOS
from chaoslab_clients.follower import Transport
from chaoslab_clients.transports import TRANSPORTS
from chaoslab_reports.analysis.verification import HUNT

DEVICES = 2
STRATEGY = "careful"
# Of its two devices, it has a fault come at once on one, and a third into the range on the other.
SEED = 6
_BEST_FIRST = ("sse", "websocket", "long-poll", "poll")
_WATCHDOG_S = 4.0
_BRIEF_S = 3.0  # a job any shorter could be over before a fault that is timed from the run's start
_SET_UP_S = 4.0  # for all the apps to log in, so that a fault finds them at their jobs
_PATIENCE_S = 20.0  # beyond one request that times out

Table = dict[str, Any]


class Known(NamedTuple):
    """What has been learnt of a target before its scenarios."""

    job_s: float  # from the submit to the end
    submit_s: float  # to its answer
    keys_hold: bool


def transports_of(target: Target) -> list[Transport]:
    """Those that the target has a route for, the best first."""
    return [TRANSPORTS[name] for name in _BEST_FIRST if TRANSPORTS[name].route in target.routes]


def best_transport(target: Target, check: CheckResult) -> Transport:
    """The first that tells an app which comes back late of the end, if the app has a choice."""
    verdicts = {probe.id: probe.result.verdict for probe in check.probes}

    def tells_the_end(transport: Transport) -> bool:
        late, resume = (f"{STREAM_PREFIXES[transport.route]}-{name}" for name in ("late", "resume"))
        return verdicts.get(late) in ("pass", "warn") and verdicts.get(resume) != "fail"

    usable = transports_of(target)
    sound = (each for each in usable if each.polls or tells_the_end(each))
    return usable[0] if target.submit.stream else next(sound, usable[0])


def planned_runs(target: Target) -> dict[str, dict[str, str]]:
    """The scenarios that the target allows, each with the name of its run on each protocol."""
    # These try only what the server keeps, and it is spoken to in HTTP/1.1 either way.
    once = {"restart": target.can_restart, "day-away": target.app}
    twice = (name for name in SCENARIOS if name not in (*once, HUNT))
    runs = {name: {"1.1": name, "2": f"{name}-http2"} for name in twice}
    runs |= {name: {"1.1": name} for name in once if once[name]}
    return runs | ({HUNT: {}} if target.app else {})  # it has a run only if it finds something


def jobs_made(target: Target) -> int:
    """About how many. Where executions are counted, a run with a repeat ends with one more."""
    return (DEVICES + bool(target.executions)) * sum(map(len, planned_runs(target).values()))


def left_out(target: Target, used: Transport) -> Iterator[tuple[str, str]]:
    """What no scenario tries on this target, and why."""
    if not target.can_restart:
        yield "restart", "The file has no `start`, the command that runs the server."
    for name in () if target.app else APP_SCENARIOS:
        yield name, "Only an ASGI `app` runs on the virtual clock."
    passed_over = True
    for other in transports_of(target):
        passed_over &= other is not used
        if other.subscribes and other is not used:
            why = ", since the probes found no sure way back to this one" * passed_over
            how = f" `run --target --strategy {other.strategy}` uses this route."
            yield (
                f"scenarios on [{TABLES[other.route]}]",
                f"The app used [{TABLES[used.route]}]{why}.{how * (not target.submit.stream)}",
            )
    yield "browsers, load and storms", "`chaoslab run --target` tries those."


def make_specs(
    target: Target, preflight: Preflight, transport: Transport, known: Known
) -> list[RunSpec]:
    specs = []
    for scenario, runs in planned_runs(target).items():
        for http, run_name in runs.items():
            table = _scenario(scenario, target, known)
            table["network"] = {"http": http}
            table["strategies"] = {STRATEGY: _strategy(scenario, target, transport)}
            name, text = name_and_text(table, run_name)
            spec = RunSpec(without_file(text, name), STRATEGY, "live", SEED)
            if target.app:
                specs.append(against_app(replace(spec, engine="sim"), target))
            else:
                spec = spec.against(target, preflight, new_salt())
                specs.append(replace(spec, stops_at_patience=True))
    return specs


def _scenario(name: str, target: Target, known: Known) -> Table:
    # A restart's run is not slowed by others or by loss, and its time adds to theirs.
    patience = _PATIENCE_S / (2 if name == "restart" else 1) + target.answer_timeout
    # It leaves a single worker time for every job. On sockets, that includes those of the other
    # runs and the probes, and it is only an upper limit.
    jobs = DEVICES if target.app else jobs_made(target)
    duration = 2 * jobs * known.job_s + target.job_timeout + 2 * patience
    duration += {"restart": target.start_timeout, "day-away": LONGEST_ABSENCE_S}.get(name, 0)
    start = _SET_UP_S * bool(target.setup)
    devices: Table = {"count": DEVICES, "kind": "mobile", "start": _range(start, start + 0.5)}
    if name == "double-tap":
        devices["tap_again_after"] = _range(0.02, 0.1)  # before any answer can be back
    faults = _faults(name, target, known, start)
    return {
        "description": SCENARIOS[name],
        "duration": _time(math.ceil(duration)),
        "patience": _time(patience),
        "patience_after_faults": True,
        **({"uptime": write_time(NIGHT_UPTIME_S)} if name == "day-away" else {}),
        "compare": [STRATEGY],
        "devices": devices,
        **({"faults": faults} if faults else {}),
    }


def _faults(name: str, target: Target, known: Known, start: float) -> list[Table]:
    """The faults of a run whose first taps come at `start`."""
    took = max(0.0, known.job_s - known.submit_s)
    brief = took < _BRIEF_S + known.submit_s / 2
    # On a submit's own stream, a fault any sooner would race the first event.
    soonest = 0.3 * target.submit.stream
    mid_job = {"after": "accepted", "at": _range(soonest, took) if took >= 1 else "0s"}
    # A submit that is cut off could only be judged after `job_timeout`.
    all_accepted = start + 1 + 1.5 * known.submit_s
    shared_at = all_accepted + took / 4
    away_for = write_time(LONGEST_ABSENCE_S)
    match name:
        case "lost-response":
            return [{"kind": name, "answers": 1}]
        case "nat-drop" | "handover":
            return [{"kind": name, **mid_job}]
        case "suspend":
            return [{"kind": name, **mid_job, "for": _time(took + 1)}]
        case "kill":
            return [{"kind": name, **mid_job, "for": "1s"}]
        case "outage":
            return [{"kind": name, "at": _time(start if brief else shared_at), "for": "3s"}]
        case "packet-loss":
            return [{"kind": "network", "after": "accepted", "loss": "30%", "for": _time(took + 1)}]
        case "day-away" if known.keys_hold:
            # The app has no answer when it leaves, so it repeats its key and then asks.
            lost = {"kind": "lost-response", "at": _time(start), "for": _time(all_accepted + 0.5)}
            return [lost, {"kind": "kill", "at": _time(all_accepted), "for": away_for}]
        case "day-away":
            return [{"kind": "kill", "after": "accepted", "for": away_for}]
        case "restart":
            # A brief job is over by then, so its app is kept away, and asks the new server.
            away = [{"kind": "kill", "after": "accepted", "for": _time(4 + known.submit_s)}] * brief
            at = all_accepted + 1 if brief else shared_at
            # One app gets no answer from the old server, and so brings its key to the new one.
            lost = {"kind": "lost-response", "at": _time(start), "for": _time(at - start + 0.5)}
            return [
                {"kind": name, "at": _time(at)},
                *away,
                *[lost | {"share": "50%"}] * known.keys_hold,
            ]
    return []


def _strategy(name: str, target: Target, transport: Transport) -> Table:
    table: Table = {
        "transport": transport.name,
        "request_timeout": _time(target.answer_timeout),
        # Quick at first, and then too slow to count as a storm, even from both of two taps.
        "backoff": {"first": "1s", "cap": "6s", "jitter": "20%"},
    }
    if transport.polls:
        return table | {"poll_interval": "1s"}
    # Without a status route, giving up a quiet stream is itself a risk, and so needs a reason.
    if "status" in target.routes or name == "nat-drop":
        table["watchdog"] = _time(_WATCHDOG_S)
    elif name == "packet-loss":
        table["watchdog"] = _time(_PATIENCE_S)  # TCP nearly always recovers first
    # React Native's own reader does not tell the app when a stream has ended.
    return table | ({"sse_reader": "fetch-event-source"} if transport.event_source else {})


def _time(seconds: float) -> str:
    return f"{round(seconds, 2):g}s"


def _range(low: float, high: float) -> str:
    return f"{_time(low)}..{_time(high)}"
