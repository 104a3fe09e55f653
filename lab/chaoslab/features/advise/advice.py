"""The usual advice as rules, and the strategies that can be held against its pick."""

from dataclasses import dataclass

from chaoslab.config.times import write_time
from chaoslab.features.advise.workload import Workload
from chaoslab_clients.strategy import BUILT_IN, Strategy
from chaoslab_clients.transports import TRANSPORTS

ON_RETURN = "on-return"
STRATEGIES = {**BUILT_IN, ON_RETURN: Strategy(transport="on-return")}
FAST_S = 1.0
FREQUENT_S = 1.0  # between messages; the advice itself gives no figure

BACKENDS = (
    "in docs/findings.md#bullmq-or-temporal, and by `chaoslab run worker-crash --engine live`."
)

_CANDIDATES = (*(each.strategy for each in TRANSPORTS.values() if each.strategy), "adaptive")


@dataclass(frozen=True)
class Advice:
    """The strategy that the usual advice picks, and the rule by which it does."""

    strategy: str
    pattern: str
    rule: str
    remarks: tuple[str, ...] = ()


def usual_advice(workload: Workload) -> Advice:
    """The pick of the first rule that fits."""
    remarks: tuple[str, ...] = ()
    if workload.steps > 1:
        remarks += (
            f"For {workload.steps:,} steps it also picks a workflow engine, such as Temporal, "
            "behind the same API. The runs below test the client pattern only. The pool, BullMQ "
            f"and Temporal are compared {BACKENDS}",
        )
    if not workload.waits:
        pattern = "a queue behind the same API; the app never subscribes, and asks when it is back"
        if not remarks:
            remarks = (f"The queue here is the server's own. It is held against BullMQ {BACKENDS}",)
        return Advice(ON_RETURN, pattern, "use a queue when nobody waits", remarks)
    if workload.up_every and workload.up_every <= FREQUENT_S:
        rule = (
            "use WebSocket for frequent two-way messages (read here as the app sending "
            f"at least one every {write_time(FREQUENT_S)})"
        )
        if workload.proxy.websocket:
            return Advice("websocket", "one WebSocket for both directions", rule, remarks)
        remarks += ("It would pick WebSocket for these messages, but the proxy refuses that.",)
    is_plain = not workload.message_every and not workload.progress and workload.steps == 1
    if is_plain and workload.job.high + workload.link.rtt < FAST_S:
        rule = (
            f"stay synchronous when p99 is under about {write_time(FAST_S)} on a bad mobile link "
            "(read here as the longest job plus one round trip of this network)"
        )
        return Advice("sync", "one request, held until the job ends", rule, remarks)
    by_post = ", with the app's messages by POST" if workload.up_every else ""
    if workload.proxy.buffering == "always":
        pattern = f"202 and a job ID, then long polling{by_post}"
        return Advice("long-poll", pattern, "use long polling where a proxy strips SSE", remarks)
    pattern = f"POST with an idempotency key, 202, then SSE that resumes{by_post}"
    return Advice("default", pattern, "keep the default unless a rule says to leave it", remarks)


def candidates(workload: Workload, advice: Advice) -> tuple[tuple[str, ...], dict[str, str]]:
    """The strategies to run, the pick first; and the others, each with why it is left out."""
    others = [name for name in _CANDIDATES if name != advice.strategy]
    left_out = {name: why for name in others if (why := _obstacle(name, workload))}
    return (advice.strategy, *(name for name in others if name not in left_out)), left_out


def _obstacle(name: str, workload: Workload) -> str | None:
    transport = STRATEGIES[name].transports[0]
    if transport.own_socket and not workload.proxy.websocket:
        return "the proxy refuses it"
    if transport.polls and not transport.holds_submit and workload.down_every:
        return "the status holds only the latest message, so it skips the others"
    if not transport.holds_submit:
        return None
    if not workload.waits:
        return "it needs the app to stay until the job ends"
    if workload.message_every:
        return "one held request carries no messages"
    own, idle = STRATEGIES[name].submit_timeout, workload.proxy.idle_timeout
    if idle and idle < own and workload.job.high >= idle:
        return f"the proxy cuts its request after {write_time(idle)}, before the longest job ends"
    if workload.job.high >= own:
        return f"its request times out after {write_time(own)}, before the longest job ends"
    return None
