"""What the engine and a devices' process say to each other, one JSON message a line."""

import math
from collections.abc import Callable
from pathlib import Path

import msgspec
import trio

from chaoslab.engines.live.early_stop import Progress
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.sockets import Address, pump
from chaoslab.runtime.streams import CallbackSink, Inbox
from chaoslab.scenario.load import parse, with_devices, with_stacks
from chaoslab.systems.target.controls import JobChange
from chaoslab.target_file.load import parse_target
from chaoslab.target_file.model import Preflight
from chaoslab_clients.platform import EndState
from chaoslab_reports.history.events import AnyEvent

MASTER_GONE = "The master ended the run early, or cannot be reached."


class HostSettings(msgspec.Struct, frozen=True):
    """What a devices' process is told about the host that it runs on."""

    engine_fd: int
    toxiproxy: Address
    # The rest is for a worker.
    name: str = ""
    prefix: str = ""  # of its proxies' names, since workers may share a Toxiproxy

    @property
    def where(self) -> str:
        """The word "of" and the worker's name, to follow the name of a part of the lab."""
        return f" of {self.name}" if self.name else ""


class Assignment(msgspec.Struct):
    """One run, as a devices' process needs it."""

    name: str
    file_name: str
    source: str
    strategy: str
    seed: int
    devices: int
    ports: dict[int, int]  # the gateway's, by device; a worker opens its own
    job_s: float
    target: str | None  # the file's text; its variables come from each host's own environment
    salt: str
    stacks: dict[str, str]  # the keys that options replaced
    preflight: Preflight | None
    folder: str  # of the target's file, whose uploads each host reads for itself

    @classmethod
    def of(cls, spec: RunSpec, ports: dict[int, int]) -> "Assignment":
        scenario = spec.scenario
        return cls(
            name=scenario.name,
            file_name=scenario.file_name,
            source=scenario.source,
            strategy=spec.strategy_name,
            seed=spec.seed,
            devices=scenario.devices.count,
            ports=ports,
            job_s=scenario.job.duration.high,
            target=spec.target.source if spec.target else None,
            salt=spec.salt,
            stacks={key: scenario.stack_keys[key] for key in scenario.replaced},
            preflight=spec.preflight,
            folder=str(spec.target.folder) if spec.target else "",
        )

    def spec(self) -> RunSpec:
        whole = parse(self.source, self.file_name)
        named = next(each for each in (whole, *whole.points) if each.name == self.name)
        scenario = with_stacks(with_devices(named, self.devices), **self.stacks)
        if self.target is None:
            return RunSpec(scenario, self.strategy, "live", self.seed)
        target = parse_target(self.target, "the target", folder=Path(self.folder))
        spec = RunSpec(
            scenario, self.strategy, "live", self.seed, target, self.salt, self.preflight
        )
        return spec.lasting(self.job_s)


class Spawned(msgspec.Struct, tag=True):
    """Locust has given this process that many users."""

    users: int


class Setup(msgspec.Struct, tag=True):
    """The runs to prepare, and this process's shard of each."""

    assignments: list[Assignment]
    shards: list[list[int]]  # for each run, the devices that live in this process
    own_gateways: bool  # whether it is to carry a gateway for each, and reach the target itself
    hosts: int


class Ready(msgspec.Struct, tag=True):
    """This process has prepared its devices."""


class Start(msgspec.Struct, tag=True):
    """Every run starts at this reading of the master's monotonic clock."""

    epoch: float


class TimeAsked(msgspec.Struct, tag=True):
    """A worker asks for the master's clock, which is also its sign of life."""

    at: float


class TimeTold(msgspec.Struct, tag=True):
    """The master's clock, in answer to a `TimeAsked`, and when a job last ended on any host."""

    asked_at: float
    at: float
    last_job_end_at: float


class Reached(msgspec.Struct, tag=True):
    """How far this process has got in a run on a target. Sent when that changes."""

    run: int
    progress: Progress


class Stop(msgspec.Struct, tag=True):
    """A run is to end now, before its `duration`."""

    run: int


class Stopped(msgspec.Struct, tag=True):
    """This process has stopped playing a run. Its gateway may still have jobs to see out."""


class Finished(msgspec.Struct, tag=True):
    """This process's part of one run: its devices' events, or with a gateway, a whole history."""

    run: int
    at: float
    events: list[AnyEvent]
    lags: dict[str, float] = {}  # the worst so far, by part


class Dismissed(msgspec.Struct, tag=True):
    """The engine has all of this process's runs."""


class Dialled(msgspec.Struct, tag=True):
    """A worker's device has opened a connection to the master's gateway."""

    connection: int
    run: int
    device: int


class Carried(msgspec.Struct, tag=True):
    """Bytes on such a connection, in either direction."""

    connection: int
    data: bytes


class HungUp(msgspec.Struct, tag=True):
    """The end of such a connection, from either side."""

    connection: int
    reset: bool


class PlacesAsked(msgspec.Struct, tag=True):
    """A worker's gateway has had that many more requests in that second of a run."""

    run: int
    second: int
    requests: int


class PlacesTold(msgspec.Struct, tag=True):
    """How many requests all gateways had counted in the second before those asked about."""

    run: int
    taken: int


class JobsChanged(msgspec.Struct, tag=True):
    """The jobs that a worker's gateways have seen begin and end since it last said."""

    changes: list[JobChange]


class Waiting(msgspec.Struct, tag=True):
    """A gateway waits for the others of the run with that salt, to go on concluding it."""

    salt: str
    at: float  # its own part in `Gathered.latest`
    job: str  # the name of one more job that it needs, if any


class Gathered(msgspec.Struct, tag=True):
    """All of a run's gateways were waiting, and the master has tried any job that they needed."""

    salt: str
    latest: float
    job_ended: bool


class ControlsAsked(msgspec.Struct, tag=True):
    """Jobs have failed, so a worker needs to know how jobs without faults end."""


class ControlsTold(msgspec.Struct, tag=True):
    """The answer to `ControlsAsked`."""

    ends: list[EndState]


class Said(msgspec.Struct, tag=True):
    """News for the user, who is at the master."""

    news: str


Tunnelled = Dialled | Carried | HungUp
WorkerRequest = TimeAsked | Tunnelled | PlacesAsked | JobsChanged | Waiting | ControlsAsked | Said
Message = (
    Spawned
    | Setup
    | Ready
    | Start
    | Reached
    | Stop
    | Stopped
    | Finished
    | Dismissed
    | WorkerRequest
    | TimeTold
    | PlacesTold
    | ControlsTold
    | Gathered
)
Send = Callable[[Message], None]

_DECODER = msgspec.json.Decoder(Message)


class Channel:
    """One end of the connection between the engine and a devices' process."""

    def __init__(self, stream: trio.abc.Stream, patience: float = math.inf) -> None:
        self.patience = patience  # the longest silence
        self._stream = stream
        self._unsent = Inbox()

    def send(self, message: Message) -> None:
        """Queues a message, which leaves while `run` is running."""
        self._unsent.feed(msgspec.json.encode(message) + b"\n")

    async def run(self, take: Send) -> None:
        """Carries messages until the other end has gone. Raises TooSlowError if it falls silent."""
        unread = bytearray()

        def feed(data: bytes) -> None:
            silence.relative_deadline = self.patience
            whole, newline, rest = data.rpartition(b"\n")
            if newline:
                for message in _DECODER.decode_lines(unread + whole):
                    take(message)
                unread.clear()
            unread.extend(rest)

        with trio.fail_after(self.patience) as silence:
            await pump(self._stream, self._unsent, CallbackSink(feed, lambda: None, lambda _: None))
