"""events-late."""

from chaoslab.features.check.caller import Caller, sentence
from chaoslab.features.check.finding import Finding, blocked_by
from chaoslab.features.check.live import misread, unheard_end
from chaoslab.features.check.subscriber import Subscriber
from chaoslab.features.check.transcript import transcript
from chaoslab.systems.target.session import BUSY

_NOTE = "after the job had ended"
_TELL = (
    "When someone subscribes, send the stored events or the current state first. A job can end "
    "before its stream is opened, and while a device is away."
)


def locked_out(caller: Caller, stream: Subscriber, note: str) -> Finding | None:
    """For a stream that the same URL and credentials had opened before."""
    if not (stream.refusal and stream.refusal.status in (401, 403)):
        return None
    summary = (
        f"A reconnection gets {stream.refusal.status}, with the URL and the credentials that "
        "opened the stream before."
    )
    fix = (
        "EventSource reconnects with the same URL, so a ticket in it must not expire or be used "
        "up: keep it valid for as long as the job is kept."
    )
    return Finding("fail", summary, transcript(caller, stream, note), fix)


def judge_late(caller: Caller, late: Subscriber, *, told: bool, watched: bool) -> Finding:
    """`told`: an earlier subscriber heard the end. `watched`: one was there when it happened."""
    if late.end:
        return Finding("pass", "A subscriber who came after the end was told the end.")
    if late.problem:
        return Finding("unknown", sentence(late.problem))
    if expired := locked_out(caller, late, _NOTE):
        return expired
    if late.refusal and late.refusal.status in BUSY:
        return Finding("unknown", "The stream was refused.", transcript(caller, late, _NOTE))
    if watched and not told:
        return blocked_by("events-live", "no subscriber at all heard of the end")
    if ignored := unheard_end(caller, late, _NOTE):
        return ignored
    if late.news and not told:
        return misread(caller, late)
    summary = "A subscriber who came after the end was never told the end."
    return Finding("fail", summary, transcript(caller, late, _NOTE), _TELL)
