"""One operation's timeline in words, for `explain` and the page: what happened, and why."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace

from chaoslab_reports.analysis.lanes import LANES, Beneath, Track, extent, tracks_of
from chaoslab_reports.analysis.logs import LogLine, printed_in
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.timeline import OperationTimeline, TimelineEntry, path_of
from chaoslab_reports.checker.ledger import KilledAttempt, StepSummary
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.tracebacks import LoggedException
from chaoslab_reports.history import events as h
from chaoslab_reports.history.index import FaultWindow, JobRecord
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.render.sentences.causes import ROUTES, cause_lines, time_spent
from chaoslab_reports.render.sentences.own_code import printed_text, who_printed
from chaoslab_reports.render.sentences.verdict import run_name
from chaoslab_reports.wording import counted, listed, seconds

_DISRUPTIONS: dict[h.Disruption, str] = {
    "replaced": "answers {status} in place of the server, which has acted",
    "drained": "drains a connection, and lets the request under way go on",
    "retired": "drains a connection that earlier requests used",
    "queued": "queues a request",
    "cut": "cuts the request under way",
    "capped": "cuts a response that has reached the stream cap",
}
_BENEATH = {
    "dead": "the connection is dead",
    "stall": "TCP makes up for lost packets",
    "resend": "the stack sends a request again, unseen",
}
_LANE_WIDTH = 68


def explanation(run: Run, timeline: OperationTimeline) -> str:
    """The whole story, as plain text."""
    operation = timeline.operation
    told = (_timed(entry.at, *describe(timeline, entry), entry.event) for entry in timeline.entries)
    unshown = counted(timeline.unshown_output, "more log line")
    lines = [
        *heading(timeline),
        ran_on([run.start], operation.kind),
        *(f"Fault: {run.start.faults[index]}" for index in sorted(operation.faults)),
        "",
        *(line for lines in told for line in lines),
        *[f"Left out: {unshown}. `explain --log` has them all."] * bool(timeline.unshown_output),
        "",
        *_lanes(timeline),
        "",
    ]
    if spent := time_spent(timeline):
        lines += ["Where the time went:", *spent, ""]
    for text in conclusion(timeline):
        lines += textwrap.wrap(text, 80, break_on_hyphens=False)
    if traceback := next((e.traceback for e in timeline.record.crashes if e.traceback), ""):
        lines += ["", *traceback.splitlines()]
    if run.verdict == "inconclusive":
        lines += textwrap.wrap(f"This run is inconclusive: {'; '.join(run.reasons)}.", 80)
    if run.replay:
        lines += ["", f"Replay: {run.replay}"]
    return "\n".join(map(printable, lines))


def whole_log(history: Iterable[h.Event]) -> Iterator[str]:
    """Every line that a user's own code printed in a run, with its time."""
    for event in (each for each in history if isinstance(each, h.Logged)):
        for each in printed_in(event):
            text = f"{each.device} " * (each.device is not None) + printed_text(each)
            yield from map(printable, _timed(each.at, who_printed(each), text, each))


def _timed(at: float, actor: str, text: str, subject: object) -> list[str]:
    """A line of the story, and under it the traceback if it is about one."""
    traceback = subject.lines if isinstance(subject, LoggedException) else ()
    return [f"{at:9.3f} s  {actor:<8}{text}", *(f"{'':13}| {line}" for line in traceback)]


def conclusion(timeline: OperationTimeline) -> list[str]:
    """A paragraph on its outcome, and one for each cause and remedy."""
    outcome = f"Outcome: {outcome_label(timeline.operation)}. {why(timeline)}"
    return [outcome, *cause_lines(timeline)]


def heading(timeline: OperationTimeline) -> list[str]:
    """Which operation it is, and of which run."""
    name, operation = f"Operation {timeline.operation.id}", timeline.operation
    if timeline.start.real_app:
        return [f"{name} of a real app, seen through the proxy"]
    return [f"{name} on {operation.kind} device {operation.device}", run_name(timeline.start)]


def outcome_label(operation: Operation) -> str:
    nouns = {
        "duplicated": counted(operation.jobs_created - 1, "duplicate job"),
        "overdue": "an overdue job",
        "failed": "a job that a fault made fail",
        "storming": "a polling storm",
        "crashed": "a crash of the client",
        "garbled": "garbled messages",
        "uncompensated": counted(operation.work.compensations_missed, "missed compensation"),
    }
    harms = [nouns.get(w, f'the harm "{w}"') for w in operation.harms if w != operation.outcome]
    return f"{operation.outcome}, with {listed(harms)}" if harms else operation.outcome


def describe(timeline: OperationTimeline, entry: TimelineEntry) -> tuple[str, str]:
    """Who acted, and what they did."""
    actor, text = _act(timeline, entry)
    times, until = len(entry.spans), entry.spans[-1][1]
    return actor, text + f" ({times:,} times, until {until:.1f} s)" * (times > 1)


def track_label(timeline: OperationTimeline, track: Track) -> str:
    """What each mark of a track stands for."""
    match subject := track.subject:
        case TimelineEntry(event=h.Attempted() as attempt):
            return _attempt(attempt)
        case TimelineEntry():
            return _act(timeline, replace(subject, spans=track.spans))[1]
        case FaultWindow():
            return f"fault: {subject.began.kind}"
        case JobRecord():
            fate = subject.state or ("forgotten" if subject.forgotten else "not ended")
            return f"job {_short(subject.id)}{', a duplicate' * track.bad}: {fate}"
        case Beneath():
            return _BENEATH[subject.kind]
    return "waits for the result"


def _lanes(timeline: OperationTimeline) -> Iterator[str]:
    """The lanes in characters. A moment is drawn over a stretch, and trouble over the rest."""
    first, last = extent(timeline)
    rows = {lane: [" "] * _LANE_WIDTH for lane in LANES}

    def column(at: float) -> int:
        return min(_LANE_WIDTH - 1, max(0, int((at - first) / (last - first) * _LANE_WIDTH)))

    tracks = (track for track in tracks_of(timeline) if not track.minor)
    marks = [(start == end, t.bad, t.lane, start, end) for t in tracks for start, end in t.spans]
    for moment, bad, lane, start, end in sorted(marks):
        for at in range(column(start), column(end) + 1):
            rows[lane][at] = ("o!" if moment else "=x")[bad]
    yield from (f"{lane:<8}|{''.join(row)}|" for lane, row in rows.items())
    key, ends = "= lasts   o happens   x and ! are trouble", (f"{first:.1f} s", f"{last:.1f} s")
    yield f"{'':<8}{ends[0]:<14}{key:^{_LANE_WIDTH - 26}}{ends[1]:>14}"


def _attempt(attempt: h.Attempted) -> str:
    by_stack = " in the stack" * attempt.stack_timed_out
    dead = ", on a dead connection" * bool(attempt.dead)
    beneath = ", resent unseen by the stack" if attempt.resent_at else dead
    return f"{ROUTES.get(attempt.route, attempt.route)}: {attempt.result}{by_stack}{beneath}"


def why(timeline: OperationTimeline) -> str:
    """Why the operation has its outcome, and what else went wrong with it."""
    operation, said = timeline.operation, [_outcome(timeline)]
    if operation.jobs_created > max(1, len(timeline.record.jobs)):
        said.append(f"The work of this one operation was done {operation.jobs_created} times.")
    elif operation.jobs_created > 1:
        said.append(f"The server made {operation.jobs_created} jobs for this one operation.")
    if operation.suspected_duplicates:
        said.append(f"Equal submits made {len(timeline.record.jobs)} jobs: suspected duplicates.")
    if operation.overdue:
        limit = "`job_timeout`" if timeline.start.on_target else "the person's patience"
        said.append(f"The job was overdue by more than {limit}.")
    if operation.failed_by_fault:
        said.append("The job failed after a fault, though jobs without faults complete.")
    if operation.exposed is False:
        said.append("No fault had any effect on this operation.")
    for whose, way in (("person's", operation.up), ("job's", operation.down)):
        if way.lost or way.repeated or way.reordered:
            said.append(
                f"Of the {whose} {counted(way.sent, 'message')}: {way.lost} lost, "
                f"{way.repeated} repeated, {way.reordered} out of order."
            )
    return " ".join([*said, *_of_work(operation.work)])


def _act(timeline: OperationTimeline, entry: TimelineEntry) -> tuple[str, str]:
    event, once = entry.event, len(entry.spans) == 1
    jobs = [job.id for job in timeline.record.jobs]

    def step(attempt: h.StepBegan) -> str:
        name = f'"{attempt.step}"' + f' (to undo "{attempt.undoes}")' * bool(attempt.undoes)
        return name + f" of job {_short(attempt.job)}" * (len(jobs) > 1)

    match event:
        case h.Tapped():
            return "person", "taps" + " again" * entry.again
        case LogLine() | LoggedException():
            return who_printed(event), printed_text(event)
        case h.MessageSent():
            return "person", f"sends message {event.number}" if once else "sends a message"
        case h.Attempted():
            took = f" (after {seconds(event.at - event.started_at)})" * once
            lost = sum(stall.packets for stall in event.stalls) * once
            return "device", _attempt(event) + f", {counted(lost, 'packet')} lost" * bool(
                lost
            ) + took
        case h.ClientCrashed():
            return "device", f"{timeline.start.client} {event.problem}"
        case h.ReaderStopped():
            return "device", "the stream reader gives up"
        case h.SentOnDeadConnection():
            return "device", "sends a request on a dead connection"
        case h.AnswerBegan():
            return "device", f"gets status {event.status}"
        case h.EndFetched():
            return "device", f'is told "{event.state}" of job {_short(event.job)}'
        case h.Accepted():
            return "device", f"learns of job {_short(event.job)}"
        case h.RequestSeen():
            answer = f" and answers {event.refused_with} itself" if event.refused_with else ""
            path = "/".join(_short(part) if part in jobs else part for part in path_of(event))
            return "gateway", f"sees {event.method} {path}{answer}"
        case h.SubmitAnswered():
            job = f", job {_short(event.job)}" if event.job else ""
            return "gateway", f"reads the server's answer to a submit: {event.status}{job}"
        case h.SubmitAbandoned():
            # The event does not say which side broke it off. The lines around it do.
            fate = "waits for its answer all the same" if event.hidden else "hangs up on the server"
            return "gateway", f"has a submit broken off before its answer, and {fate}"
        case h.MessageStored():
            return "server", f"stores message {event.number}" if once else "stores a message"
        case h.WebhookDelivered():
            kind = "a forged webhook" if event.forged else "a webhook"
            return "server", f'gets {kind} that says "{event.says}": {event.result}'
        case h.ExecutionsCounted():
            return "server", f"has done the work {event.count} times"
        case h.JobCreated():
            made = f"job {event.job}{', a duplicate' * entry.again}" if once else "a duplicate job"
            return "server", f"makes {made}"
        case h.JobProgressed():
            return "server", f"job {_short(event.job)} makes progress"
        case h.JobEnded():
            return "server", f"job {_short(event.job)} ends: {event.state}"
        case h.JobForgotten():
            return "server", f"has forgotten job {_short(event.job)}"
        case h.StepBegan(effect=False):
            return "worker", f"tries {step(event)}, with no effect"
        case h.StepBegan():
            return "worker", f"begins {step(event)}, which takes effect{' again' * entry.again}"
        case KilledAttempt():
            return "worker", f"is killed in the middle of {step(event.attempt)}"
        case h.ProgressShown():
            return "screen", "shows progress"
        case h.EndShown():
            return (
                "screen",
                "shows an error: the app gave up" if entry.bad else f'shows "{event.state}"',
            )
        case h.AnswerDiscarded():
            return "fault", f"discards an answer ({ROUTES.get(event.route, event.route)})"
        case h.Disrupted():
            return "gateway", _DISRUPTIONS[event.how].format(status=event.status)
        case h.FaultBegan():
            verb = "begins" if event.lasts else "strikes"
            return "fault", f"{event.kind} {verb} (enacted by {event.enacted_by})"
        case h.FaultEnded():
            kinds = {window.began.fault: window.began.kind for window in timeline.faults}
            return "fault", f"{kinds[event.fault]} ends"
    raise TypeError(f"a timeline has no words for {event!r}")


def _short(job: str) -> str:
    """A job's ID, shortened if it is long. It is given in full only where the job is made."""
    return job if len(job) <= 12 else f"{job[:4]}..{job[-4:]}"


def _of_work(work: StepSummary) -> Iterator[str]:
    def named(steps: Iterable[str]) -> str:
        return listed(f'"{step}"' for step in dict.fromkeys(steps))

    if work.left_done:
        yield f"Nothing undid the last effect of {named(work.left_done)}."
    if work.left_undone:
        yield f"The job completed with {named(work.left_undone)} undone."
    if work.repeats:
        yield f"The ledger has more than one effect of {named(a.step for a in work.repeats)}."
    if work.cuts:
        worst = max(work.cuts, key=lambda cut: cut.takeover_s)
        fate = f"{seconds(worst.takeover_s)} passed before the job went on or ended"
        if worst.takeover_s == math.inf:
            fate = "nothing had taken it over when the run ended"
        yield f'The worker was killed in "{worst.attempt.step}", and {fate}.'


def _outcome(timeline: OperationTimeline) -> str:
    operation, record = timeline.operation, timeline.record
    patience = f"{timeline.start.patience:g} s of patience"
    if (since := timeline.patience_from) is not None:
        patience += f" (not counted until the faults were over, at {since:.1f} s)"
    run_end = f"the run ended at {timeline.run_ended_at:.1f} s"
    done_at, shown_at = operation.server_done_at, operation.shown_at
    said = listed(
        ("an error" if end.state == "error" else f'"{end.state}"')
        + f" for job {_short(end.job or '')}" * bool(timeline.start.client and end.job)
        + f" at {end.at:.1f} s"
        for end in record.ends_shown
    )
    truth = listed(
        f"job {_short(job.id)} {job.ended.state} at {job.ended.at:.1f} s"
        if job.ended
        else f"job {_short(job.id)} {'was forgotten' if job.forgotten else 'had not ended'}"
        for job in record.jobs
    )
    if timeline.start.real_app:
        fetched = (f"Job {_short(job)}: {fetch.reason}." for job, fetch in operation.fetches)
        return " ".join(fetched) or "No job was seen to be made."
    if operation.jobs_created and not record.jobs and operation.outcome != "undecided":
        screen = f"the screen showed {said}" if said else f"{patience} ran out with no result"
        return f"The work ran, for a submit whose answer nobody read, and {screen}."
    match operation.outcome:
        case "wrong" if record.executions == 0 and record.jobs:
            return f"The screen showed {said}, but the work never ran."
        case "wrong":
            return f"The screen showed {said}, but {truth or 'no job was made'}."
        case "missed":
            late = f"It came late, at {shown_at:.1f} s." if said else f"Still none when {run_end}."
            return (
                f"The job ended at {done_at:.1f} s, and {patience} ran out with no result. {late}"
            )
        case "shown":
            return f"The screen showed {said}, and {truth}."
        case "refused":
            return f"No job was made, and the screen showed {said}."
        case "lost" if record.jobs:
            return "The server accepted the job and then forgot it."
        case "lost":
            return f"No job was made, and {patience} ran out with nothing shown."
    if done_at is not None and not said:
        return f"The job ended at {done_at:.1f} s, but {run_end}, before {patience} ran out."
    if record.jobs:
        return f"When {run_end}, {truth}."
    return f"No job had been made when {run_end}, before {patience} ran out."
