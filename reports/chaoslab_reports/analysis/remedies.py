"""The safeguards that would have helped one operation, given its causes.

One is named only if the history says that it was off, that the device's stack could honour it, and
that it would have acted in time. Where that is in doubt, none is.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from chaoslab_reports.analysis.diagnosis import (
    DEAD,
    STREAM_ROUTES,
    Case,
    Cause,
    Diagnosis,
    is_turned_away,
)
from chaoslab_reports.history import events as h
from chaoslab_reports.history.index import FaultWindow
from chaoslab_reports.history.spans import time_outside

WATCHDOG_S, PING_S, LOOKUP_AFTER_S = 35, 10, 3600
# The value in a scenario file that switches each safeguard on.
SWITCHED_ON: dict[str, bool | str] = {
    "idempotency_key": True,
    "key_scope": "operation",
    "lookup_after": "1h",
    "retries": "forever",
    "retry_on": "any",
    "follow_retries": "forever",
    "request_timeout": "auto",
    "persist": True,
    "reconcile": True,
    "resume": True,
    "watchdog": f"{WATCHDOG_S}s",
    "fresh_connection": True,
    "ping": f"{PING_S}s",
    "browser_reconnect": False,
    "fallback": "long-poll",
    "backoff": "full-jitter",
}

# The clients' defaults. A history records only what differs from them, so these are copies, which
# a test holds to the originals.
FIRST_BACKOFF_S, LONGEST_BACKOFF_S = 1.0, 15.0
TIMEOUT_S, HELD_TIMEOUT_S = 10.0, 60.0
BROWSER_PING_S = 10.0  # the longest that a browser waits for the answer to its own ping

_RECONNECT_S = FIRST_BACKOFF_S + 2.0  # with the handshakes and a request
# The settings that make an app pause, by the end of their keys, and the most that is assumed.
_PAUSES = {
    ".backoff.first": FIRST_BACKOFF_S,
    ".backoff.cap": LONGEST_BACKOFF_S,
    ".retry_after": 1,
}
_CUTS = ("proxy.idle_timeout", "proxy.stream_cap", "network.nat_idle", "server.long_poll_hold")


@dataclass(frozen=True)
class Remedy:
    """Safeguards to switch on together, against one harm or, with no `harm`, a delay."""

    keys: tuple[str, ...]
    harm: str
    # Nothing else is known to stand in its way: no other fault, no lost packet, no one else's API.
    certain: bool


def remedies_for(case: Case, diagnosis: Diagnosis) -> list[Remedy]:
    """At most one for each harm, against its chief cause."""
    if diagnosis.evidence != "full":
        return []
    chief = {cause.harm: cause for cause in reversed(diagnosis.causes)}
    # Not only those that exposed it: an app that had gone on would have met the rest.
    since, until = case.record.tap.at, case.history.unshown_until(case.record)
    struck = [
        w for w in case.windows if w.end >= since and (w.began.at <= until or case.operation.harms)
    ]
    lossy = any(attempt.stalls for attempt in case.attempts)
    alone = len(struck) <= 1 and not lossy and not case.history.start.on_target
    found = []
    for harm, cause in reversed(chief.items()):
        root = chief.get("duplicated", cause) if cause.kind == "other-job" else cause
        if keys := _keys_against(case, root):
            keys += _off(case, "resume") if harm == "garbled" else []
            others = (each for each in diagnosis.causes if each.harm == harm)
            one_story = all(each.key == cause.key for each in others)
            certain = alone and one_story and (bool(cause.key) or _recovers(case, cause, keys))
            found.append(Remedy(tuple(dict.fromkeys(keys)), harm, certain))
    return found


def _recovers(case: Case, cause: Cause, keys: list[str]) -> bool:
    """Whether the app, with those keys, would go on trying at the pace that is assumed here."""
    settings = case.history.start.settings or {}
    slow = any(
        key.endswith(pause) and isinstance(value, int | float) and value > most
        for key, value in settings.items()
        for pause, most in _PAUSES.items()
    )
    timers = ("request_timeout", "poll_interval", "watchdog")
    own_timers = any(settings.get(f"strategy.{key}") for key in timers)
    limits = ["follow_retries", "request_timeout"]
    limits += ("retries", "retry_on") if not case.record.accepted else ()
    in_time = cause.kind not in ("gave-up", "reader-stopped") or _has_time_to_retry(case, cause)
    limited = set(_off(case, *limits)) - set(keys)
    if "browser_reconnect" in keys and "strategy.follow_retries" in settings:
        limited.add("follow_retries")  # it had no say while the reader reconnected
    # What the gateway or a fault does to a transport that the app never tried is not on record.
    if "fallback" in keys:
        cuts = any(settings.get(key) for key in _CUTS)
        untried = cuts or bool(case.windows)
    else:
        untried = settings.get("proxy.websocket") is False and not case.record.accepted
    return in_time and not (slow or limited or untried or (own_timers and cause.kind in DEAD))


def _off(case: Case, *keys: str) -> list[str]:
    return [key for key in keys if case.safeguards.get(key) is False]


def _keys_against(case: Case, cause: Cause) -> list[str]:
    if cause.key:
        return _against_duplicate(case, cause)
    if cause.kind in DEAD:
        return _against_dead_connection(case, cause)
    match cause.kind:
        case "nothing-saved":
            return _against_forgetting(case)
        case "reader-stopped" if _has_healed(case, cause):
            return _off(case, "browser_reconnect")
        case "idle" if _returns(case, case.operation.server_done_at, cause.spans[-1][1]):
            return _off(case, "reconcile") if cause.harm and not case.kills else _relaunched(case)
        case "gave-up" if cause.attempts:
            return _against_giving_up(case, cause.attempts[0])
        case "turned-away":
            return _against_refusal(case, cause.attempts[0])
        case "quick-retries":
            settings = case.history.start.settings or {}
            is_own = any(key.startswith("strategy.backoff") for key in settings)
            # A stream reader that reconnects by itself takes no notice of the app's backoff.
            return ["backoff"] * (is_own and not _off(case, "browser_reconnect"))
        case "not-resumed":
            return _off(case, "resume")
    return []


def _relaunched(case: Case) -> list[str]:
    return _off(case, "reconcile") if case.kills and case.safeguards["persist"] else []


def _against_duplicate(case: Case, cause: Cause) -> list[str]:
    if cause.key == "raced":
        return []
    (first, second), start = cause.spans[0], case.history.start
    if "idempotency_key" not in case.safeguards or _server_died(case, first, second):
        return []
    keys = _off(case, "idempotency_key", "key_scope")
    keys += _off(case, "persist") if any(k.began.at <= second for k in case.kills) else []
    lifetime = (start.settings or {}).get("server.key_lifetime")
    if second - case.record.tap.at > LOOKUP_AFTER_S + TIMEOUT_S:  # by when any key may have expired
        look_up = _off(case, "lookup_after")
        return keys + look_up if look_up or cause.key != "not-honoured" else []
    expired = isinstance(lifetime, int | float) and lifetime <= case.history.end - first
    return [] if expired or cause.key == "not-honoured" else keys


def _server_died(case: Case, since: float, until: float) -> bool:
    """Whether it may have lost its keys in that time, which a sound reference server does not."""
    if "strategy.server_flaws" not in (case.history.start.settings or {}):
        return False
    died = (w for w in case.windows if case.history.traits(w).exposure == "server")
    return any(w.began.cuts_off and w.began.at <= until and since <= w.end for w in died)


def _against_forgetting(case: Case) -> list[str]:
    keys, kill = ["persist"], case.kills[0]
    if not case.record.accepted:  # so the submit would be sent again
        if "idempotency_key" not in case.safeguards:
            return []
        keys += _off(case, "idempotency_key", "key_scope")
        keys += _off(case, "lookup_after") * (kill.end - case.record.tap.at > LOOKUP_AFTER_S)
    if "watchdog" not in case.safeguards and "reconcile" in case.safeguards:
        # It neither subscribes nor polls, so only a return after the job's end can bring that.
        done_at = case.operation.server_done_at
        return keys + _off(case, "reconcile") if _returns(case, done_at, case.history.end) else []
    return keys


def _returns(case: Case, since: float | None, until: float) -> list[FaultWindow]:
    """The times away from which the app came back in that time."""
    away = (w for w in case.windows if w.began.background and w.healed)
    return [w for w in away if since is not None and since <= w.end <= until]


def _has_healed(case: Case, cause: Cause) -> bool:
    """Whether a fault was in force when its request failed, and later ended."""
    failed = cause.attempts[-1]
    during = [w for w in case.windows if w.began.at <= failed.at and failed.started_at <= w.end]
    return bool(during) and all(w.healed for w in during)


def _has_time_to_retry(case: Case, cause: Cause) -> bool:
    """Whether a backoff that has grown would still end within the person's patience."""
    start, done_at = case.history.start, case.operation.server_done_at or 0.0
    unexcused = [w.end for w in case.windows if not (w.began.background or w.began.cuts_off)]
    spent = 0.0 if start.patience_after_faults else max([done_at, *unexcused]) - done_at
    # The try that failed may itself have used the patience up.
    excused = case.history.under(case.operation.device, lambda f: f.background or f.cuts_off)
    spent = max([spent, *(time_outside(done_at, each.at, excused) for each in cause.attempts)])
    cap = (start.settings or {}).get("strategy.backoff.cap")
    longest_s = cap if isinstance(cap, int | float) else LONGEST_BACKOFF_S
    return spent + longest_s + _RECONNECT_S <= start.patience


def _against_giving_up(case: Case, failed: h.Attempted) -> list[str]:
    """The keys with which the app would safely have gone on until it got through."""
    if is_turned_away(failed):
        return _against_refusal(case, failed)
    if (failed.result.isdecimal() and failed.result < "400") or not all(
        w.healed for w in case.windows
    ):
        return []
    keys = _to_resubmit(case) if failed.route == "submit" else _off(case, "follow_retries")
    if not {"retries", "retry_on", "follow_retries"}.intersection(keys):
        return []
    if failed.route == "submit" and "idempotency_key" not in case.safeguards:
        return []
    stuck = failed.dead and failed.result == h.TIMED_OUT and _shares(case, failed)
    return keys + (_off(case, "fresh_connection") if stuck else [])


def _against_refusal(case: Case, refused: h.Attempted) -> list[str]:
    """Another transport, where the gateway lets no WebSocket through. A target may have none."""
    start = case.history.start
    settings = start.settings or {}
    blocked = refused.route == "socket" and settings.get("proxy.websocket") is False
    return ["fallback"] * (blocked and not (start.on_target or settings.get("strategy.fallback")))


def _to_resubmit(case: Case) -> list[str]:
    return _off(case, "retries", "retry_on", "idempotency_key", "key_scope")


def _shares(case: Case, attempt: h.Attempted) -> bool:
    """Whether a retry would go on the same connection."""
    return "2" in case.history.start.protocols and attempt.route != "socket"


def _against_dead_connection(case: Case, cause: Cause) -> list[str]:
    """The first of the remedies that would have had a live connection soon enough."""
    until = cause.spans[-1][1]
    deaths = {dead.died_at for attempt in cause.attempts for dead in attempt.dead}
    uses = [(a, dead) for a in case.attempts for dead in a.dead if dead.died_at in deaths]
    for keys, since, needs_s in _ways_off(case, uses, until):
        if needs_s + _RECONNECT_S <= _time_left(case, cause, since):
            # A submit may have arrived before its connection died, and would now be sent again.
            resubmits = cause.harm and any(attempt.route == "submit" for attempt, _ in uses)
            return keys + (_to_resubmit(case) if resubmits else [])
    return []


def _ways_off(
    case: Case, uses: list[tuple[h.Attempted, h.DeadConnection]], until: float
) -> Iterator[tuple[list[str], float, float]]:
    """Ways off a dead connection: the keys, when they would start to act, and for how long."""
    first, dead = uses[0]
    since = max(dead.died_at, dead.used_from)
    reused = any(use.used_from > use.died_at for _, use in uses)
    renew = _off(case, "fresh_connection") if reused or _shares(case, first) else []
    # A stack that cannot renew its pool finds out by a ping of its own, after the next request.
    probe_s = BROWSER_PING_S * ("fresh_connection" not in case.safeguards and _shares(case, first))
    stream = next((use for attempt, use in uses if attempt.route in STREAM_ROUTES), None)
    if stream and _off(case, "reconcile") and (back := _returns(case, since, until)):
        yield ["reconcile", *renew], back[0].end, TIMEOUT_S + probe_s
    # Renewing acts after a time limit of the app's own, even if the stack's was the first.
    timed_out = next((a for a, _ in uses if a.result == h.TIMED_OUT), None)
    if renew and reused and timed_out:
        yield renew, timed_out.at, 0.0
    if stream and _off(case, "watchdog"):
        yield ["watchdog", *renew], max(since, stream.used_from), WATCHDOG_S + probe_s
    submits = first.route == "submit"
    safe = not submits or "idempotency_key" in case.safeguards
    if not stream and safe and _off(case, "request_timeout"):
        may_be_held = submits and "reconcile" not in case.safeguards
        limit_s = HELD_TIMEOUT_S if may_be_held else TIMEOUT_S
        yield ["request_timeout", *renew, *_to_resubmit(case) * submits], since, limit_s + probe_s
    pinged = all(a.route == "socket" or _shares(case, a) for a, _ in uses)
    # A ping fails the request, which the app must then try again. And pings begin only once a
    # connection is open, which a submit's may not have been.
    if pinged and not submits and _off(case, "ping") and not _off(case, "browser_reconnect"):
        yield ["ping"], since, 2 * PING_S


def _time_left(case: Case, cause: Cause, since: float) -> float:
    """How long the app could run from then, and still do better than it did."""
    history, done_at = case.history, case.operation.server_done_at
    away = history.under(case.operation.device, lambda fault: fault.background)
    left = time_outside(since, cause.spans[-1][1], away)
    if cause.harm == "missed" and done_at is not None:
        ahead = time_outside(since, done_at, away) - time_outside(done_at, since, away)
        return min(left, history.start.patience + ahead)
    return left
