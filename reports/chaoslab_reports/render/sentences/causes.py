"""An operation's causes and remedies in words."""

import json

from chaoslab_reports.analysis.diagnosis import (
    NOTABLE_S,
    Cause,
    DelayKind,
    Evidence,
    HarmKind,
    KeyFailure,
)
from chaoslab_reports.analysis.remedies import SWITCHED_ON, Remedy
from chaoslab_reports.analysis.timeline import OperationTimeline
from chaoslab_reports.checker.storms import STORM_REQUESTS, STORM_WITHIN_S
from chaoslab_reports.history import events as h
from chaoslab_reports.wording import counted, listed, seconds

ROUTES = {
    "status": "status request",
    "events": "event stream",
    "poll": "long poll",
    "socket": "WebSocket",
    "lookup": "look-up by reference",
    "messages": "POST of messages",
    "connect": "try to connect",
    "other": "request",
}

_DIED = "The connection under the {route} died silently ({killer}), and"
# Each cause's name, and the sentence that gives its evidence.
_CAUSES: dict[DelayKind | HarmKind, tuple[str, str]] = {
    "job": ("the job itself", ""),
    "job-overran": ("the job overran", "It was queued or running for {time} beyond its plan."),
    "other-job": ("waiting for a duplicate job", "A repeated submit was held {time} for its own."),
    "away": ("the app was away", "It was out of the foreground for {time} ({fault})."),
    "cut-off": ("no answer could get through", "That lasted {time} ({fault})."),
    "lost-packets": ("lost packets", "TCP took {time} to make up for {packets}, on the {route}."),
    "dead-reused": (
        "a dead connection reused",
        "{requests} went out on a connection that was already dead{by}, which cost {time}.",
    ),
    "dead-unnoticed": ("a dead connection, unnoticed", _DIED + " nothing ever gave it up."),
    "dead-until-watchdog": ("waiting for the watchdog", _DIED + " the wait for that cost {time}."),
    "dead-until-timeout": ("waiting for a timeout", _DIED + " the wait for that cost {time}."),
    "dead-until-stack": (
        "waiting for the stack to notice a dead connection",
        _DIED + " the wait for that cost {time}.",
    ),
    "dead-until-left": (
        "a dead connection",
        _DIED + " that cost {time}, until the app left it for another reason.",
    ),
    "reader-stopped": (
        "the stream reader gave up",
        "It does not reconnect after {failure}, and the app left that to it. That cost {time}.",
    ),
    "nothing-saved": (
        "nothing saved",
        "The app was killed, and came back with no record of the operation.",
    ),
    "turned-away": (
        "turned away",
        "The {route} was refused with {failure}. {requests} and the pauses after cost {time}.",
    ),
    "backoff": ("waiting to retry", "The app paused for {time} in all, after {failure}."),
    "idle": ("the app was not asking", "It had no request under way for {time}."),
    "not-told": (
        "the server did not send the end",
        "The {route} was open and alive for {time} after the job had ended. If it opened just as "
        "the job ended, look for a wait between reading the job's state and subscribing.",
    ),
    "under-way": (
        "requests under way",
        "The {route} took {time}, with no lost packet or dead connection. That is the link's "
        "delay, or the gateway or server holding the answer: the history does not say which.",
    ),
    "unknown": ("not recorded", "The {route} was under way for {time}, and why is not known."),
    "retry": ("a retry{key}", "The app sent the submit again{after}."),
    "stack-resend": (
        "an unseen resend by the stack{key}",
        "The submit's connection failed{by}, and the stack sent it again without telling the app.",
    ),
    "second-tap": ("a second tap{key}", "The person tapped again, which sent the submit again."),
    "relaunch": ("a resend after a relaunch{key}", "The app was killed before it learnt of a job."),
    "server-repeated": ("the server repeated the work", "No repeated submit accounts for it."),
    "repeat-unknown": (
        "not known",
        "The history cannot tell a repeated submit from a server that repeats work by itself.",
    ),
    "gave-up": ("the app gave up", "It showed an error{after}."),
    "forgotten": ("the server forgot the job", "It had accepted it, and then lost it{by}."),
    "forged-webhook": ("a forged webhook", "The server accepted one that gave this end."),
    "false-end": ("a false end", "The app was told of an end that was not the job's true one."),
    "misreported": (
        "a false end",
        "The client showed an end that was not its job's true one: by its own mistake, or because "
        "it was told so.",
    ),
    "crashed": ("the client's own code", "The timeline has what went wrong in it."),
    "not-resumed": ("no resuming", "The app connected again, and did not say where it had got to."),
    "quick-retries": (
        "too little backoff",
        f"The server refused {STORM_REQUESTS} of its requests or more in {STORM_WITHIN_S:g} s.",
    ),
    "quick-polls": (
        "frequent requests to a gateway over capacity",
        f"It sent {STORM_REQUESTS} or more in {STORM_WITHIN_S:g} s, and added to the overload.",
    ),
    "in-server": ("the job's own work", "That went wrong on the server, beyond any app's reach."),
    "unexplained": ("not known", "Nothing in the history shows why."),
}
_KEYS: dict[KeyFailure | None, tuple[str, str]] = {
    None: ("", ""),
    "none": (" with no key", ""),
    "new": (" with a new key", ""),
    "not-saved": (" with a new key", " The first key was not saved, and went with the app."),
    "not-honoured": (
        " with the same key",
        " The server made another job all the same: it had forgotten the key, or ignores keys.",
    ),
    "raced": (
        " with the same key",
        " The server had both submits at once, and did the work twice. Look for a wait between "
        "looking the key up and storing it, or for keys that each replica keeps to itself.",
    ),
    "unknown": ("", " Whether it had a key is not recorded."),
}
_LIMITS: dict[Evidence, str] = {
    "old": "This history is from before lost packets, dead connections and safeguards were "
    "recorded, so it cannot show those, and no safeguard is named. Replay the run to see them.",
    "client": "The lab sees a client module's requests and what it shows, but not its timers and "
    "safeguards, so no safeguard is named.",
    "real-app": "A proxy sees neither a real app's screen nor its timers and safeguards, so it "
    "cannot show most causes, and no safeguard is named.",
}
_HARMS = {
    "duplicated": "the duplicate",
    "storming": "the storm",
    "crashed": "the crash",
    "garbled": "the garbled messages",
    "": "the longest delay",
}


def cause_lines(timeline: OperationTimeline, *, chief_only: bool = False) -> list[str]:
    """A paragraph for each cause, and then what would have helped."""
    diagnosis, operation = timeline.diagnosis, timeline.operation
    lines, told = [], set[str]()
    for cause in diagnosis.causes:
        if chief_only and cause.harm in told:
            continue
        several = len({each.harm for each in diagnosis.causes}) > 1
        lead = "Cause" + f" of {_harm(cause.harm)}" * several if cause.harm else "Longest delay"
        lead = "Also" if cause.harm in told else lead
        told.add(cause.harm)
        lines.append(f"{lead}: {_name(cause)}. {_evidence(cause)}")
    if diagnosis.evidence != "full":
        return [*lines, _LIMITS[diagnosis.evidence]]
    lines += [_remedy(each, several=len(told) > 1) for each in timeline.remedies]
    if operation.harms and not timeline.remedies:
        lines.append("No safeguard that was off, and that this stack has, is known to cure this.")
    return lines


def time_spent(timeline: OperationTimeline) -> list[str]:
    """A line for each part of the wait, but for those too short to matter."""
    delays = timeline.diagnosis.delays
    rest = sum(each.seconds for each in delays if each.seconds < NOTABLE_S)
    parts = [(each.seconds, delay_label(each)) for each in delays if each.seconds >= NOTABLE_S]
    parts += [(rest, "the rest")] * (rest >= 0.05)
    return [f"{seconds(time):>11}  {label}" for time, label in parts]


def delay_label(cause: Cause) -> str:
    return _name(cause) + f" ({cause.fault})" * bool(cause.fault)


def _harm(word: str) -> str:
    return _HARMS.get(word, f'the outcome "{word}"')


def _name(cause: Cause) -> str:
    return _CAUSES[cause.kind][0].format(key=_KEYS[cause.key][0])


def _evidence(cause: Cause) -> str:
    by = f" ({cause.fault})" * bool(cause.fault)
    failure = listed(dict.fromkeys(map(_failure, cause.attempts)), most=3)
    text = _CAUSES[cause.kind][1].format(
        time=seconds(cause.seconds),
        route=listed(dict.fromkeys(ROUTES.get(each.route, each.route) for each in cause.attempts)),
        requests=counted(len(cause.attempts), "request"),
        packets=counted(cause.packets, "lost packet"),
        fault=cause.fault,
        killer=cause.fault or "NAT timeout",
        by=by,
        failure=failure,
        after=f" after {failure}{by}" * bool(failure),
    )
    return text + _KEYS[cause.key][1]


def _failure(attempt: h.Attempted) -> str:
    """How a try ended, as a noun."""
    if attempt.result.isdecimal():
        return f"status {attempt.result}"
    if attempt.result == h.TIMED_OUT:
        lost = sum(stall.packets for stall in attempt.stalls)
        beneath = " on a dead connection" if attempt.dead else " with lost packets" * bool(lost)
        return ("the stack's own timeout" if attempt.stack_timed_out else "a timeout") + beneath
    return "leaving an earlier try" if attempt.ok else f'"{attempt.result}"'


def _remedy(remedy: Remedy, *, several: bool) -> str:
    keys = listed(f"`{key} = {json.dumps(SWITCHED_ON[key])}`" for key in remedy.keys)
    against = f" against {_harm(remedy.harm)}" * several
    if remedy.certain:
        return f"Would have helped{against}: {keys}."
    return (
        f"May have helped{against}: {keys}. That meets this cause, but lost packets, another "
        "fault, the app's other settings or a target's own behaviour could still undo it."
    )
