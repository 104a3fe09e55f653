"""The events of one run, and the records in them. Times are seconds from its start.

Users keep these in files, where a class's name is its tag. So a field that is added needs a
default, and any other change, a new name included, needs a new FORMAT and a migration.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Literal

import msgspec

# Format 1 is format 2 without the effects of faults, or a target's submits as they went out.
FORMAT = 2

# A scenario's and a strategy's keys that are not at their defaults, such as "network.loss".
StoredSettings = dict[str, object]
EndState = Literal["completed", "failed"]
# The harm that a doubt could itself have caused. "delay" is any but a second or a failed job.
Reach = Literal["anything", "delay", "nothing"]
# What a real app's request was for, and how it ended. It is the app itself that abandons one.
RequestRoute = Literal["submit", "status", "events", "poll", "socket", "other"]
RequestEnding = Literal["answered", "cut", "abandoned"]
# Which operations a fault exposes, besides those that the lab saw it touch:
# - "waiting": those that were waiting when it struck, or were tapped while it lasted
# - "touched": no others
# - "refused": those that were waiting when it cut them off, or that it refused
# - "server": if it killed or cut off, those with a job or request under way, or that asked later
ExposureRule = Literal["waiting", "touched", "refused", "server"]
# What the gateway did to a request:
# - "refused" or "replaced": answered with an error, before or after the server had acted
# - "drained": let it go on, on a connection that takes no more
# - "retired": it was over, and its connection takes no more
# - "cut", or "capped" at `stream_cap`: ended it before its answer had ended
# - "queued": kept it from the server until the fault ended
Disruption = Literal["refused", "replaced", "drained", "retired", "cut", "capped", "queued"]
DeviceKind = Literal["web", "mobile"]
Operator = Literal["==", "<", "<=", ">", ">="]

OPERATORS: dict[Operator, Callable[[float, float], bool]] = {
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

TIMED_OUT = "timed out"  # the result of an attempt that a time limit on the device ended
ABANDONED = "abandoned"  # that of one which the app left; of a user's client, for any reason
BY_HAND = "person"  # enacts the faults that the lab cannot, on an app that it only watches
OLD_PROXY = "proxy"  # the part that lagged, in a history from when that was only noted


# An event is in no cycle, so the garbage collector need not walk the millions of a large run.
class Event(msgspec.Struct, frozen=True, tag=True, omit_defaults=True, gc=False):
    """Something that the lab observed."""

    at: float


class Expectation(msgspec.Struct, frozen=True):
    """One condition on one metric, such as `shown = "all"`."""

    metric: str
    comparison: Operator
    value: float | Literal["all"]  # "all" stands for the number of operations
    kind: DeviceKind | None = None  # judge only these devices

    def __str__(self) -> str:
        comparison = "=" if self.comparison == "==" else self.comparison
        value = self.value if self.value == "all" else f"{self.value:.10g}"
        return f"{self.metric} {comparison} {value}" + (f" on {self.kind}" if self.kind else "")


class FaultTraits(msgspec.Struct, frozen=True):
    """How one kind of fault is judged. Histories from before traits rely on these defaults."""

    exposure: ExposureRule
    discards_answers: bool = False  # so results count them, even if there were none
    must_cut_step: bool = False  # or else the run is inconclusive
    if_idle: str = "met no unfinished operation"  # follows its name, if it exposed none


class SweptKey(msgspec.Struct, frozen=True):
    """A key that a sweep varies, and its value in this run."""

    key: str  # such as "network.loss"
    label: str  # the value as the file has it
    value: float | None  # None if it is no amount: a word, a switch, or a key that is off
    unit: Literal["seconds", "share", "bits/s", "bytes", "number"]


class SweepPoint(msgspec.Struct, frozen=True):
    """A run's place in a scenario that varies one or two of its keys."""

    sweep: str  # the scenario's name without the point
    keys: tuple[SweptKey, ...]
    metrics: tuple[str, ...]  # those to chart


class SafeguardTrial(msgspec.Struct, frozen=True):
    """A run's place in the grid of transports and safeguards."""

    transport: str
    without: str | None  # None is every safeguard on
    # Each transport that a full grid has, in order, with the safeguards that it never reads.
    # The default is not today's list: it is for histories from before this was stored.
    full_grid: dict[str, tuple[str, ...]] = msgspec.field(
        default_factory=lambda: {
            **dict.fromkeys(("sse", "long-poll", "websocket"), ()),
            **dict.fromkeys(("poll", "sync"), ("watchdog", "resume")),
        }
    )
    # The defaults of the rest are for those histories too.
    fault_kinds: int = 9  # how many a full grid has
    safeguards: tuple[str, ...] = (  # all that the grid switches off, in order
        "key", "retries", "watchdog", "resume", "reconcile", "persist", "backoff",
    )  # fmt: skip
    situation: str = ""  # the fault and its timing, on any protocol; "" is the scenario's name
    # Those that cannot act on a kind of device, with this transport, protocol and fault.
    unused: dict[DeviceKind, tuple[str, ...]] = {}
    immune: bool = False  # the fault cannot meet this transport, and that is no gap in the grid


class ClientStack(msgspec.Struct, frozen=True):
    """The real network stack that one kind of device models."""

    name: str  # as a scenario has it, such as "react-native"
    words: str


class RunStarted(Event, frozen=True):
    """The first event: all that is needed to judge and describe the run."""

    format: int
    scenario: str
    strategy: str
    engine: str
    seed: int
    duration: float
    patience: float
    devices: tuple[DeviceKind, ...]  # a device is its index here
    capacity: int | None = None
    faults: tuple[str, ...] = ()  # one line on each; a fault is its index here
    fault_traits: dict[str, FaultTraits] = {}  # by kind; read them with `traits_of`
    expectations: tuple[Expectation, ...] = ()
    description: str = ""
    strategy_description: str = ""
    assumptions: tuple[tuple[str, str], ...] = ()  # label and value
    patience_after_faults: bool = False  # it starts only when the last fault has healed
    draws_shared_fault: bool = False  # the seed times a fault that hits every device at once
    on_target: bool = False  # someone else's API stood in for the reference server
    end_precision_s: float = 0.0  # the most by which the end of a job may be timed too late
    two_way: bool = False  # the person sends messages, and each progress event is one too
    point: SweepPoint | None = None
    trial: SafeguardTrial | None = None
    backend: str = "pool"  # what ran the jobs
    steps: int = 0  # in each job; 0 where no ledger was kept of them
    jobs_succeed: bool = False  # on a target: a job that was tried without faults completed
    has_executions: bool = False  # on a target: its file has a route or a log that counts them
    has_status: bool = True  # on a target: or else ends are known only from streams and a log
    harmless_repeats: bool = False  # on a target: its file says that a second job is no harm
    limitations: tuple[str, ...] = ()  # what that job showed to be out of reach; keys of no effect
    skipped: tuple[Expectation, ...] = ()  # the file's, but for another engine or a larger run
    settings: StoredSettings | None = None  # None in a history from before they were stored
    real_app: bool = False  # seen through a proxy, so neither its taps nor its screen are here
    fired_by: tuple[str, ...] = ()  # with a real app, for each fault: such as "keyboard" or BY_HAND
    attributes_refusals: bool = False  # each refusal that a fault caused is a `Disrupted` too
    # HTTP's versions between device and gateway: the scenario's one, or all that a real app spoke.
    protocols: tuple[str, ...] = ("1.1",)
    asked_protocol: str | None = None  # of a real app or a user's client, if the scenario names one
    # For each kind in the run. A real app has none, nor had the idealised devices of old histories.
    stacks: dict[DeviceKind, ClientStack] = {}
    warnings: tuple[str, ...] = ()  # timers that contradict each other
    # For each kind, whether each safeguard is on, by its key. Those that its stack, the protocol or
    # the API cannot honour are left out. A history without this has no evidence in `Attempted`.
    safeguards: dict[DeviceKind, dict[str, bool]] = {}
    operation_prefix: str = ""  # on a target: it knows each operation by this and then its name
    # The file of the user's own client. It then has no `safeguards`, and `protocols` and `stacks`
    # are only those of the runs that it is compared with.
    client: str = ""
    # What that client really used. These are stored as `StackUsed`, and the index fills them in.
    client_stacks: tuple[str, ...] = ()
    client_protocols: tuple[str, ...] = ()


class RunEnded(Event, frozen=True):
    """The last event. A history without it was cut short, and is not judged."""


class Tapped(Event, frozen=True):
    """The person tapped. The first tap of an operation begins it; a later one is impatience."""

    device: int
    operation: str


class DeadConnection(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A connection that had died, unknown to the device, and a request's use of it."""

    died_at: float
    fault: int | None  # None if the NAT forgot it for being idle
    used_from: float
    used_until: float


class Stall(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The time from a lost packet until TCP had made up for it, and for any lost meanwhile."""

    began_at: float
    ended_at: float
    packets: int  # that were lost


class Attempted(Event, frozen=True):
    """A request or stream as the device saw it, recorded when it was over."""

    operation: str
    route: str  # "submit", "status", "events", "poll", "socket", "lookup" or "messages"
    started_at: float
    result: str  # such as "502", TIMED_OUT or "connection reset"; of a real app, an `RequestEnding`
    ok: bool
    # What the lab saw beneath the app, which the app itself cannot know.
    dead: tuple[DeadConnection, ...] = ()
    stalls: tuple[Stall, ...] = ()
    resent_at: tuple[float, ...] = ()  # when the stack sent it again, and told no one
    stack_timed_out: bool = False  # the time limit was the stack's own, and not the app's


class ReaderStopped(Event, frozen=True):
    """The stack's stream reader will not reconnect, and the app has left that to it."""

    operation: str


class Accepted(Event, frozen=True):
    """The device learnt a job's ID."""

    operation: str
    job: str


class ProgressShown(Event, frozen=True):
    """The screen showed a job's progress."""

    operation: str
    job: str
    progress: float


class EndShown(Event, frozen=True):
    """The screen showed an end; "error" is the app's own word that it gave up."""

    operation: str
    state: EndState | Literal["error"]
    job: str | None = None


class Traffic(Event, frozen=True):
    """All that one device sent and received, with TCP/IP headers and retransmissions."""

    device: int
    bytes: int
    radio_joules: float | None = None  # by a model, from when each packet came and went


class ConnectionOpened(Event, frozen=True):
    """The gateway took a connection from a device."""

    device: int


class ConnectionClosed(Event, frozen=True):
    """The gateway let go of a device's connection."""

    device: int


class RequestSeen(Event, frozen=True):
    """A request reached the gateway."""

    device: int
    method: str
    path: str
    refused_with: int | None = None  # the status, if the gateway answered by itself


class SubmitForwarded(Event, frozen=True):
    """The gateway sent a submit on to a target."""

    operation: str


class SubmitAbandoned(Event, frozen=True):
    """The device left, or was cut off, before the server had answered its submit."""

    operation: str
    hidden: bool  # the gateway waited for the answer, so the server never saw it leave


class SubmitAnswered(Event, frozen=True):
    """The gateway read the server's whole answer to a submit, whether or not the device did."""

    operation: str
    status: int
    job: str | None = None
    echoed: bool = False  # the job's ID is made from the request, so a second job would share it
    problem: str = ""  # why an answer that accepts the submit gave no job


class RateLimited(Event, frozen=True):
    """A target's rate limit turned one of the device's requests away."""

    device: int
    operation: str | None = None  # if it was a real app's


class MessageSent(Event, frozen=True):
    """The person sent a message to the job. An operation's messages count from 1."""

    operation: str
    number: int


class MessageStored(Event, frozen=True):
    """The server stored one of the person's messages."""

    operation: str
    number: int


class WebhookDelivered(Event, frozen=True):
    """One try by the provider, or by a forger, recorded when it was over."""

    job: str
    says: str  # the job's status
    result: str  # such as "204" or "timed out"
    forged: bool = False

    @property
    def accepted(self) -> bool:
        """Whether the answer was a 2xx."""
        return self.result.isdecimal() and 200 <= int(self.result) < 300


class JobCreated(Event, frozen=True):
    """The server made a job for an operation."""

    operation: str
    job: str
    planned_s: float | None = None  # how long it should take, where the lab knows
    elsewhere: bool = False  # a real app was told to follow it on an origin that is not proxied


class JobProgressed(Event, frozen=True):
    """A job reported progress on the server."""

    job: str
    progress: float


class JobEnded(Event, frozen=True):
    """A job ended on the server."""

    job: str
    state: EndState
    running_at: float | None = None  # if it was polled: the true end is between then and `at`
    revised: bool = False  # the status route first gave the other end


class JobStuck(Event, frozen=True):
    """A target's job outlasted its `job_timeout`, and a new job overtook it."""

    job: str
    state: str  # the last that it was in
    is_new_state: bool = False  # a job without faults was never seen in it


class ControlEnded(Event, frozen=True):
    """A job that the lab gave a target after the run, without faults, to compare with."""

    state: EndState


class JobUnconfirmed(Event, frozen=True):
    """The target's status route did not say whether the job had ended."""

    job: str


class JobForgotten(Event, frozen=True):
    """The server came back without a job that it had accepted."""

    job: str


class StepBegan(Event, frozen=True):
    """An attempt at a step, or at the compensation that `undoes` one, began: from the ledger."""

    job: str
    step: str
    effect: bool  # it changed the outside world, whatever the worker went on to learn
    undoes: str | None = None


class StepEnded(Event, frozen=True):
    """An attempt at a step ended, well or badly: from the ledger. A killed worker never says."""

    job: str
    step: str


class FaultBegan(Event, frozen=True):
    """A fault took hold. One that lasts is in force until FaultEnded, or the end of the run."""

    fault: int
    kind: str
    device: int | None  # None is every device
    enacted_by: str
    lasts: bool = False
    background: bool = False  # the app is not in the foreground
    cuts_off: bool = False  # no answer from the server can reach the device
    kills_worker: bool = False  # the steps under way are cut short
    app_runs: bool = False  # in the background, as a hidden tab does

    @property
    def stops_app(self) -> bool:
        return self.background and not self.app_runs


class FaultEnded(Event, frozen=True):
    """A fault that lasts has healed."""

    fault: int
    device: int | None


class Exposed(Event, frozen=True):
    """An operation's packet crossed a link that the fault had changed, or a dead connection."""

    fault: int
    operation: str


class AnswerDiscarded(Event, frozen=True):
    """The fault threw away an answer that the app was waiting for."""

    fault: int
    operation: str
    route: str  # as in Attempted


class Disrupted(Event, frozen=True):
    """The gateway did something to a request because of a fault, or of its own `stream_cap`."""

    fault: int | None
    device: int
    operation: str | None  # None if the request does not show it
    how: Disruption
    came_at: float  # when the request reached the gateway
    status: int | None = None  # of the error that it was refused or replaced with


class LabLagged(Event, frozen=True):
    """A part of the lab fell so far behind the clock that the run's times cannot be trusted."""

    part: str
    seconds: float


class ExecutionsCounted(Event, frozen=True):
    """How often an operation's work has really run, which one job ID can hide."""

    operation: str
    count: int


class Doubted(Event, frozen=True):
    """The lab could not establish something that the run's results rest on."""

    reason: str
    reach: Reach = "anything"


class Logged(Event, frozen=True):
    """Lines that a user's own code printed: their server, or their client on a device."""

    text: str
    replica: int | None = None  # from 1, if the server has several
    device: int | None = None


class TimersPutOff(Event, frozen=True):
    """A replica of an app was polling with nothing to do, so its timers began to fire late."""


class Diverged(Event, frozen=True):
    """A second play of the seed first differed from this one then. It is recorded last."""

    here: str  # this play's event, in brief
    there: str  # the other's
    other_verdict: str


class StackUsed(Event, frozen=True):
    """A user's client first asked about a job by that network stack and version of HTTP."""

    stack: str  # such as "httpx 0.28 on CPython 3.11"
    http: str
    websocket: bool = False  # which is on HTTP/1.1, whatever the rest speaks


class ClientCrashed(Event, frozen=True):
    """An exception escaped a user's client, or it broke its contract, during the operation."""

    operation: str
    problem: str  # one line
    traceback: str = ""
    seconds_ago: float = 0.0  # it was in a task that the client might yet have awaited


# The rest are recorded only of a real app, but that a user's client has `SubmitRead` too.


class RequestSent(Event, frozen=True):
    """A real app began a request, which may never cross the link. It is its own `operation`."""

    operation: str
    method: str
    path: str  # with no query, key or secret
    route: RequestRoute = "other"
    job: str | None = None  # that it asks about
    http: str = "1.1"
    connection: int | None = None  # numbered from 1; None in a history that did not follow them


class SentOnDeadConnection(Event, frozen=True):
    """A real app's request went into a connection that could no longer reach the gateway."""

    operation: str


class SubmitRead(Event, frozen=True):
    """A submit's key and body, as far as they have come. Equal ones have one number."""

    operation: str
    key: int | None = None
    body: int | None = None  # without its key


class SubmitUndelivered(Event, frozen=True):
    """The gateway could not connect to the target, so a submit that it forwarded did nothing."""

    operation: str


class AnswerBegan(Event, frozen=True):
    """The head of an answer reached the app."""

    operation: str
    status: int
    from_portal: bool = False  # a captive portal's page, and nothing of the target's


class EndFetched(Event, frozen=True):
    """That end of a job was first written to the app's socket. It may never have been shown."""

    job: str
    state: EndState
    route: RequestRoute


class NewsUnread(Event, frozen=True):
    """The app got news of a job that the proxy could not read."""

    job: str


class JobUnended(Event, frozen=True):
    """The proxy stopped, and the job's status route had given no end."""

    job: str
    running_at: float  # when it last said so
    overdue: bool = False  # that was after the target's `job_timeout`
    problem: str = ""  # why it may never give one


if TYPE_CHECKING:
    AnyEvent = Event
else:  # a decoder needs the union of them all
    AnyEvent = reduce(operator.or_, Event.__subclasses__())


class HistoryError(Exception):
    """A history cannot be read or judged."""
