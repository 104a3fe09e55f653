"""The usual advice as rules. It is the first choice among candidates that tie."""

import msgspec

from chaoslab.config.times import write_time
from chaoslab.features.advise.workload import Workload

FAST_S = 1.0
FREQUENT_S = 1.0  # between messages; the advice itself gives no figure


class UsualPick(msgspec.Struct, frozen=True):
    """The transport that the usual advice picks, and the rule by which it does."""

    transport: str
    rule: str


def usual_pick(workload: Workload) -> UsualPick:
    """The pick of the first rule that fits."""
    if not workload.waits:
        return UsualPick("on-return", "nobody waits")
    if workload.up_every and workload.up_every <= FREQUENT_S and workload.proxy.websocket:
        rule = f"the app sends a message at least every {write_time(FREQUENT_S)}"
        return UsualPick("websocket", rule)
    is_plain = not workload.message_every and not workload.progress and workload.steps == 1
    if is_plain and workload.typed_job.high + workload.link.rtt < FAST_S:
        return UsualPick("sync", f"a job and a round trip take under {write_time(FAST_S)}")
    if workload.proxy.buffering == "always":
        return UsualPick("long-poll", "the proxy holds streams back")
    return UsualPick("sse", "no rule says to leave it")
