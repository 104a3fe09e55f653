"""The findings in words, for the terminal and the page alike."""

from chaoslab_reports.checker.causes import UNCOUNTED
from chaoslab_reports.proxy.exposure import Exposure
from chaoslab_reports.proxy.findings import Findings
from chaoslab_reports.proxy.history import Request
from chaoslab_reports.proxy.load import Rate
from chaoslab_reports.proxy.operations import Operation
from chaoslab_reports.proxy.results import Outcome
from chaoslab_reports.render.document import Banner
from chaoslab_reports.render.sentences.verdict import notes
from chaoslab_reports.wording import counted, listed, requests, seconds

OUTCOMES: dict[Outcome, str] = {
    "fetched": "fetched",
    "late": "fetched too late",
    "never_fetched": "never fetched",
    "not_fetched_yet": "not fetched yet",
    "running": "still running",
    "unknown": "unknown",
}
CANNOT_KNOW = (
    "What the screen showed. A result is fetched once its bytes are written to the app's socket.",
    "What the person meant. Without one key to join them, equal submits may be two orders, and "
    "retries whose bodies differ look unrelated.",
    "Whether work ran twice under one job ID.",
    "What went round the proxy: push notifications, other origins, or an address built into "
    "the app.",
    "Whether the app was open and in the foreground while a result waited.",
)


def overall(found: Findings) -> Banner:
    return Banner(
        found.verdict, f"{headline(found)}.", notes([UNCOUNTED, "a proxy cannot see the screen"])
    )


def headline(found: Findings) -> str:
    """The reason for the verdict."""
    outcomes, stopped = found.outcomes, len(found.stopped)
    failed = len(set(found.failed).difference(found.stopped))
    harms = [
        text
        for count, text in (
            (found.confirmed, counted(found.confirmed, "duplicate job")),
            (stopped, f"{counted(stopped, 'job')} stopped by a fault"),
            (found.suspected, counted(found.suspected, "suspected duplicate")),
            *(
                (outcomes[outcome], f"{counted(outcomes[outcome], noun)} {words}")
                for outcome, noun, words in _UNSETTLED
            ),
        )
        if count
    ]
    if harms:
        return listed([*harms, *([counted(failed, "failed job")] if failed else [])])
    if not found.results:
        return "No job was seen, so there is nothing to judge"
    if found.doubts:
        return found.doubts[0]
    every = "the one result was" if len(found.results) == 1 else "every result was"
    but = f", but {counted(failed, 'job')} failed" if failed else ""
    return f"No duplicate was seen, and {every} fetched{but}"


_UNSETTLED: tuple[tuple[Outcome, str, str], ...] = (
    ("never_fetched", "result", "never fetched"),
    ("late", "result", "fetched too late"),
    ("not_fetched_yet", "result", "not fetched yet"),
    ("unknown", "result", "that could not be traced"),
    ("running", "job", "still running"),
)


def summary(found: Findings) -> list[tuple[str, str]]:
    history = found.history
    results = [
        f"{found.outcomes[o]:,} {words}" for o, words in OUTCOMES.items() if found.outcomes[o]
    ]
    orphans = (
        f"; for {counted(len(found.orphans), 'job')}, the ID did not reach the app"
        if found.orphans
        else ""
    )
    storm = (
        f"during faults, {rate(found.during_faults)}; outside them, {rate(found.outside_faults)}"
    )
    return [
        (
            "Seen",
            f"{counted(len(history.requests), 'request')}, "
            f"{counted(len(found.submits), 'submit')}, "
            f"{counted(len(history.jobs), 'job')} and {counted(len(history.faults), 'fault')} "
            f"in {seconds(history.until)}",
        ),
        ("Exposed", _exposed(found)),
        ("Duplicates", f"{found.confirmed:,} confirmed, {found.suspected:,} suspected"),
        ("Failed jobs", f"{len(found.failed):,} of {len(history.jobs):,}"),
        ("Results", (", ".join(results) or "none") + orphans),
        (
            "Retries",
            f"{found.submit_retries:,} of submits, {found.follow_retries:,} in following jobs",
        ),
        (
            "Storms",
            storm if found.during_faults.seconds else "no lasting fault met the app",
        ),
    ]


def _exposed(found: Findings) -> str:
    if found.exposed is None:
        return "not recorded"
    if not found.exposures:
        return "no fault was fired"
    exposed = set().union(*(each.operations for each in found.exposures))
    fetched = sum(
        any(found.results[job].outcome == "fetched" for job in found.operations[index].jobs)
        for index in exposed
    )
    share = f"{len(exposed):,} of {counted(len(found.operations), 'operation')} met a fault"
    return f"{share}; {fetched:,} of those got a result in time" if exposed else share


def effect(exposure: Exposure) -> str:
    if not exposure.recorded:
        return "Its effect was not recorded"
    if not exposure.operations:
        return "It had no effect"
    text = f"It exposed {counted(len(exposure.operations), 'operation')}"
    if exposure.discarded:
        submits = sum(each.route == "submit" for each in exposure.discarded)
        answers = counted(len(exposure.discarded), "answer")
        text += f", and discarded {answers} ({submits:,} to a submit)"
    return text


def caveats(found: Findings) -> list[tuple[str, str]]:
    history, said = found.history, headline(found)
    lines = [("In doubt", doubt) for doubt in found.doubts if doubt not in said]
    if history.worst_lag:
        late = (
            f"the proxy fell up to {seconds(history.worst_lag)} behind, which the app saw as delay"
        )
        lines.append(("Timing", late))
    return lines


def rate(load: Rate) -> str:
    if load.per_minute is None:
        return f"{counted(load.requests, 'request')} in under a second"
    basis = f"{load.requests:,} in {seconds(load.seconds)}"
    return f"{requests(load.per_minute)} a minute ({basis})"


def duplicate(operation: Operation) -> str:
    jobs = counted(len(operation.jobs), "job")
    if not operation.suspected:
        return f"Confirmed: one key gave {jobs}"
    how = "a new key on a retry" if operation.keys else "no key"
    some = f", {operation.confirmed:,} of them confirmed by a key" if operation.confirmed else ""
    return f"Suspected: equal submits with {how} gave {jobs}{some}"


def what_the_app_got(request: Request) -> str:
    status = f"{request.status}, then " if request.status else ""
    return {
        "answered": str(request.status),
        "open": f"{request.status}, still open" if request.status else "no answer yet",
        "cut": f"{status}the connection broke",
        "abandoned": f"{status}closed by the app",
    }[request.ending]
