"""What the engine and a devices' process say to each other, one JSON message a line."""

from pathlib import Path

import msgspec
import trio

from chaoslab.engines.wiring import Standing
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.sockets import Address
from chaoslab.scenario.load import parse, with_devices, with_stacks
from chaoslab.target_file.load import parse_target
from chaoslab.target_file.model import Preflight
from chaoslab_reports.history.events import AnyEvent


class HostSettings(msgspec.Struct, frozen=True):
    """What a devices' process is told about the host that it runs on."""

    engine_fd: int
    toxiproxy: Address
    # The rest is for a worker.
    master: Address | None = None
    ticket: str = ""  # lets its connections in at the master's port
    name: str = ""
    prefix: str = ""  # of its proxies' names, since workers may share a Toxiproxy

    @property
    def where(self) -> str:
        """The word "of" and the worker's name, to follow the name of a part of the lab."""
        return f" of {self.name}" if self.name else ""


class Assignment(msgspec.Struct):
    """One run, and the gateway's port for each of its devices."""

    name: str
    file_name: str
    source: str
    strategy: str
    seed: int
    ports: list[int]  # unused on a worker, whose devices all come in by the master's port
    job_s: float
    target: str | None  # the file's text; its variables come from each host's own environment
    salt: str
    stacks: dict[str, str]  # the keys that options replaced
    preflight: Preflight | None
    folder: str  # of the target's file, whose uploads each host reads for itself

    @classmethod
    def of(cls, spec: RunSpec, ports: list[int]) -> "Assignment":
        scenario = spec.scenario
        return cls(
            name=scenario.name,
            file_name=scenario.file_name,
            source=scenario.source,
            strategy=spec.strategy_name,
            seed=spec.seed,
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
        scenario = with_stacks(with_devices(named, len(self.ports)), **self.stacks)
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


class Ready(msgspec.Struct, tag=True):
    """This process has prepared its devices."""


class Start(msgspec.Struct, tag=True):
    """Every run starts at this reading of the master's monotonic clock."""

    epoch: float


class TimeAsked(msgspec.Struct, tag=True):
    """A worker asks for the master's clock, which is also its sign of life."""

    at: float


class TimeTold(msgspec.Struct, tag=True):
    """The master's clock, in answer to a `TimeAsked`."""

    asked_at: float
    at: float


class Reached(msgspec.Struct, tag=True):
    """How far this process's devices have got in a run on a target. Sent when that changes."""

    run: int
    standing: Standing


class Stop(msgspec.Struct, tag=True):
    """A run is to end now, before its `duration`."""

    run: int


class Finished(msgspec.Struct, tag=True):
    """The events of the devices of one run."""

    run: int
    at: float
    events: list[AnyEvent]
    lags: dict[str, float] = {}  # the worst so far, by part


Message = Spawned | Setup | Ready | Start | TimeAsked | TimeTold | Reached | Stop | Finished


class Channel:
    """One end of the connection between the engine and a devices' process."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._unread = bytearray()
        self._sending = trio.Lock()

    async def send(self, message: Message) -> None:
        async with self._sending:
            await self._stream.send_all(msgspec.json.encode(message) + b"\n")

    async def receive(self) -> Message:
        """The next message. Raises BrokenResourceError once the other process has gone."""
        data: bytes | bytearray = self._unread
        while b"\n" not in data:
            data = await self._stream.receive_some(1 << 20)
            if not data:
                raise trio.BrokenResourceError
            self._unread += data
        line, _, self._unread = self._unread.partition(b"\n")
        message: Message = msgspec.json.decode(line, type=Message)
        return message
