"""The report on a real app behind the proxy, for the terminal and the page."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import starmap

from chaoslab_reports.analysis.proxy import (
    FiredFault,
    JudgedJob,
    ProtocolUse,
    ProxyFindings,
    RequestRate,
)
from chaoslab_reports.analysis.stacks import protocols_of
from chaoslab_reports.checker.missed import FetchOutcome
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.history.real_app import RequestRecord
from chaoslab_reports.render import document as doc
from chaoslab_reports.wording import counted, listed, requests, seconds

_MOST_ROWS, _MOST_TRIES = 200, 20
_OUTCOMES: dict[FetchOutcome, str] = {
    "fetched": "fetched",
    "late": "fetched too late",
    "never_fetched": "never fetched",
    "not_fetched_yet": "not fetched yet",
    "running": "still running",
    "unknown": "unknown",
}
_CANNOT_KNOW = (
    "What the screen showed. A result is fetched once its bytes are written to the app's socket.",
    "What the person meant. Without one key to join them, equal submits may be two orders, and "
    "retries whose bodies differ look unrelated.",
    "Whether work ran twice under one job ID.",
    "What went round the proxy: push notifications, other origins, or an address built into "
    "the app.",
    "Whether the app was open and in the foreground while a result waited.",
)


def proxy_report(found: ProxyFindings) -> doc.Document:
    run, (reason, doubts) = found.run, headline(found)
    caveats = [f"In doubt: {doubt}." for doubt in doubts]
    if lag := max((each.seconds for each in found.history.lags), default=0.0):
        caveats.append(f"The proxy fell up to {seconds(lag)} behind, which the app saw as delay.")
    over = f" over {protocols_of([run.start])}" * bool(found.protocols)
    return doc.Document(
        title=f"A real app{over} behind the scenario {run.start.scenario}, as a proxy saw it",
        banner=doc.Banner(run.verdict, f"{reason}.", run.limitations),
        answer=[
            doc.on_page(map(doc.Notice, caveats)),
            doc.off_page([doc.Bullets(caveats, verbatim=True)] * bool(caveats)),
            doc.Definitions(_summary(found)),
        ],
        evidence=[doc.on_page(_evidence(found))],
    )


def headline(found: ProxyFindings) -> tuple[str, list[str]]:
    """The reason for the verdict, and the doubts that it leaves unsaid."""
    outcomes, doubts = found.outcomes, [doubt.reason for doubt in found.run.doubts]
    failed = sum(job.record.state == "failed" and not job.stopped for job in found.jobs)
    counts = (
        (found.confirmed, "duplicate job", ""),
        (found.stopped, "job", " stopped by a fault"),
        (found.suspected, "suspected duplicate", ""),
        (outcomes["never_fetched"], "result", " never fetched"),
        (outcomes["late"], "result", " fetched too late"),
        (found.storming, "polling storm", ""),
        (outcomes["not_fetched_yet"], "result", " not fetched yet"),
        (outcomes["unknown"], "result", " that could not be traced"),
        (outcomes["running"], "job", " still running"),
    )
    if harms := [counted(count, noun) + words for count, noun, words in counts if count]:
        return listed(harms + [counted(failed, "failed job")] * bool(failed)), doubts
    if not found.jobs:
        return "No job was seen, so there is nothing to judge", doubts
    if doubts:
        return doubts[0], doubts[1:]
    every = "the one result was" if len(found.jobs) == 1 else "every result was"
    but = f", but {counted(failed, 'job')} failed" if failed else ""
    return f"No duplicate was seen, and {every} fetched{but}", []


def duplicates(operation: Operation, tries: Sequence[RequestRecord]) -> str:
    """What is known of an operation that has several jobs."""
    jobs, confirmed = counted(len(operation.fetches), "job"), operation.duplicates
    if not operation.suspected_duplicates:
        return f"Confirmed: one key gave {jobs}"
    how = "a new key on a retry" if any(each.key for each in tries) else "no key"
    some = f", {confirmed:,} of them confirmed by a key" if confirmed else ""
    return f"Suspected: equal submits with {how} gave {jobs}{some}"


def what_the_app_got(status: int | None, ending: str | None, from_portal: bool = False) -> str:
    """Words for how a request ended. `ending` is None for a request that is still open."""
    if ending is None:
        return f"{status}, still open" if status else "no answer yet"
    if ending == "answered":
        return f"{status} from the captive portal" if from_portal else str(status)
    how = "it was cut" if ending == "cut" else "closed by the app"
    return f"{status}, then {how}" if status else how


def _summary(found: ProxyFindings) -> list[tuple[str, str]]:
    seen = [
        counted(len(found.history.requests), "request"),
        counted(found.submits, "submit"),
        counted(len(found.jobs), "job"),
        counted(len(found.faults), "fault"),
    ]
    counts = ((found.outcomes[outcome], words) for outcome, words in _OUTCOMES.items())
    results = ", ".join(f"{count:,} {words}" for count, words in counts if count) or "none"
    if orphans := sum(not job.id_reached_app for job in found.jobs):
        results += f"; for {counted(orphans, 'job')}, the ID did not reach the app"
    during, outside = _rate(found.during_faults), _rate(found.outside_faults)
    storms = f"during faults, {during}; outside them, {outside}"
    storms = storms if found.during_faults.seconds else "no lasting fault met the app"
    retries = f"{found.submit_retries:,} of submits, {found.follow_retries:,} in following jobs"
    return [
        ("Duplicates", f"{found.confirmed:,} confirmed, {found.suspected:,} suspected"),
        ("Results", results),
        (
            "Storms",
            f"{counted(found.storming, 'operation')} stormed; " * bool(found.storming) + storms,
        ),
        ("Failed jobs", f"{found.failed:,} of {len(found.jobs):,}"),
        ("Retries", retries),
        ("Exposed", _exposed(found)),
        ("Seen", f"{listed(seen)} in {seconds(found.history.end)}"),
        ("Protocol", "; ".join(starmap(_protocol, found.protocols.items())) or "none was spoken"),
    ]


def _protocol(http: str, use: ProtocolUse) -> str:
    text = f"HTTP/{http} for {counted(use.requests, 'request')}"
    text += f" on {counted(use.connections, 'connection')}" if use.connections else ""
    dead = use.on_dead_connections
    return f"{text}, with {dead:,} sent on a dead one" if dead else text


def _exposed(found: ProxyFindings) -> str:
    if found.exposed is None:
        return "not recorded"
    if not found.faults:
        return "no fault was fired"
    exposed = [each for each in found.run.operations if each.exposed]
    fetched = sum(any(f.outcome == "fetched" for _, f in each.fetches) for each in exposed)
    share = f"{len(exposed):,} of {counted(len(found.run.operations), 'operation')} met a fault"
    return f"{share}; {fetched:,} of those got a result in time" if exposed else share


def _rate(rate: RequestRate) -> str:
    if rate.per_minute is None:
        return f"{counted(rate.requests, 'request')} in under a second"
    return f"{requests(rate.per_minute)} a minute ({rate.requests:,} in {seconds(rate.seconds)})"


def _evidence(found: ProxyFindings) -> Iterator[doc.Block]:
    start = found.run.start
    tried = [(each, found.history.operations[each.id].tries) for each in found.run.operations]
    # Trouble first, so that it is never among the rows that are left out.
    repeated = sorted((p for p in tried if len(p[1]) > 1), key=lambda p: len(p[0].fetches) < 2)
    jobs = sorted(
        found.jobs, key=lambda job: (job.fetch.outcome == "fetched", job.record.state != "failed")
    )
    about = "A duplicate is confirmed only where one key gave several jobs. "
    yield doc.chapter(
        "duplicates",
        "Duplicates and retries",
        doc.Paragraph(f"{about}Equal submits close together are only suspected.", "muted"),
        doc.SideBySide([_retries(*pair) for pair in repeated[:_MOST_ROWS]]),
        _left_out(len(repeated), _MOST_ROWS, "No submit was seen to be repeated."),
    )
    about = (
        "Each job's end comes from its status route, asked outside the faults. It is fetched once "
        "an answer with that end has crossed the link to the app."
    )
    results = _events([(job.record.created_at, _job(job)) for job in jobs], "No job was seen.")
    yield doc.chapter("results", "Results", doc.Paragraph(about, "muted"), *results)
    faults = [(each.window.began.at, _fault(each)) for each in found.faults]
    chart = doc.Gallery([doc.Figure("requests", partial(_draw, found))], "No request came.")
    fired = doc.Section("", _events(faults, "No fault was fired."))
    yield doc.chapter("load", "Load and faults", doc.SideBySide([chart, fired]))
    yield doc.chapter("limits", "What a proxy cannot know", doc.Bullets(_CANNOT_KNOW))
    given = doc.Definitions([*start.assumptions, ("Seed", str(start.seed))])
    yield doc.chapter("assumptions", "Assumptions", given)


def _draw(found: ProxyFindings) -> doc.Chart | None:
    from chaoslab_reports.render.charts.requests import real_app_chart  # slow to load

    return real_app_chart(found) if found.history.requests else None


def _events(
    rows: Sequence[tuple[float, doc.Line]], if_none: str = "", most: int = _MOST_ROWS
) -> list[doc.Block]:
    shown = doc.EventList([(f"{at:.1f} s", line) for at, line in rows[:most]])
    return [*[shown] * bool(rows), _left_out(len(rows), most, if_none)]


def _left_out(count: int, most: int, if_none: str) -> doc.Paragraph:
    if count > most:
        return doc.Paragraph(f"{count - most:,} more are in proxy-history.json.", "muted")
    return doc.Paragraph("" if count else if_none)


def _retries(operation: Operation, tries: Sequence[RequestRecord]) -> doc.Section:
    gave = f"{len(tries)} tries gave"
    echoed = any(each.answer and each.answer.echoed for each in tries)
    if len(operation.fetches) > 1:
        title = duplicates(operation, tries)
    elif echoed:
        title = f"{gave} one ID, which comes from the submit and so proves nothing"
    else:
        title = f"{gave} {'one' if operation.fetches else 'no'} job ID"
    rows = _events([(each.sent.at, _submit(each)) for each in tries], most=_MOST_TRIES)
    return doc.Section(title, rows, tone="bad" if echoed or len(operation.fetches) > 1 else "plain")


def _submit(submit: RequestRecord) -> str:
    key = f"Key {submit.key}" if submit.key else "No key"
    status = submit.answer.status if submit.answer else "no answer"
    target = f"The target gave {f'job {submit.job}' if submit.job else status}"
    target = target if submit.forwarded else "It did not reach the target"
    target = "It was sent on a dead connection" if submit.on_dead_connection else target
    got = what_the_app_got(
        submit.status, submit.over.result if submit.over else None, submit.from_portal
    )
    return f"{key}. {target}. At the app: {got}."


def _job(job: JudgedJob) -> doc.Line:
    ended, outcome = job.record.ended, job.fetch.outcome
    tone: doc.Tone = "plain" if outcome == "fetched" else "bad"
    stopped = doc.Phrase(" Stopped by a fault", "bad", strong=True)
    return (
        f"Job {job.record.id}" + (f", {ended.state} by {ended.at:.1f} s. " if ended else ". "),
        doc.Phrase(_OUTCOMES[outcome].capitalize(), tone, strong=True),
        f": {job.fetch.reason}.",
        *(stopped, ": an equal job succeeded without one.") * job.stopped,
        " No answer to a submit brought its ID to the app." * (not job.id_reached_app),
    )


def _fault(fault: FiredFault) -> doc.Line:
    began, effect = fault.window.began, fault.effect
    ended = fault.ended_at
    long = "until the end" if ended is None else f"for {seconds(ended - began.at)}"
    if effect.exposed is None:
        did = "Its effect was not recorded"
    elif not effect.exposed:
        did = "It had no effect"
    else:
        did = f"It exposed {counted(effect.exposed, 'operation')}"
    if effect.answers_discarded:
        answers = counted(effect.answers_discarded, "answer")
        did += f", and discarded {answers} ({effect.submit_answers_discarded:,} to a submit)"
    return (
        effect.fault + f", {long}" * began.lasts,
        doc.Phrase(f" ({fault.fired_by})", "muted"),
        doc.Phrase(f". {did}.", "bad" if effect.exposed == 0 else "plain"),
    )
