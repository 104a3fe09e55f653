"""The `Backend` record, which holds all that is known of one back end, and its parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from chaoslab_server.default_backend import POOL

DEFAULT_CONCURRENCY = 100
# Seconds of silence after which a worker's steps go to another.
DEFAULT_TIMEOUT, TIMEOUT_RANGE = 10.0, (1.0, 3600.0)


@dataclass(frozen=True)
class ServeOption:
    """An option of `chaoslab serve` that belongs to a back end, such as its address."""

    name: str  # without the dashes
    metavar: str
    help: str  # it follows "For NAME: "
    default: str | None = None  # None makes it required
    example: str = ""  # shown when it is required and missing
    variable: str | None = None  # the environment variable that stands in for it
    usual_port: int | None = None  # set for a HOST:PORT, where either half may be left out
    # Gives the value to use, or raises ValueError. No message may quote a secret.
    read: Callable[[str], str] = str

    def value(self, typed: Mapping[str, str], environment: Mapping[str, str]) -> str:
        """What was typed, or else the variable, or else the default. Empty if there is none."""
        given = typed.get(self.name) or environment.get(self.variable or "", "")
        return given.strip() or self.default or ""


@dataclass(frozen=True)
class Launch:
    """How to start one private server, and how a worker then reaches it."""

    arguments: Sequence[str] = ()
    files: Mapping[str, str] = field(default_factory=dict)  # written to its working folder
    options: Mapping[str, str] = field(default_factory=dict)  # as if typed after `chaoslab serve`
    environment: Mapping[str, str] = field(default_factory=dict)  # added to the worker's
    hidden: tuple[str, ...] = ()  # the starts of the names of variables that it must not inherit

    def environment_from(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """The worker's whole environment."""
        kept = {name: text for name, text in inherited.items() if not name.startswith(self.hidden)}
        return {**kept, **self.environment}


@dataclass(frozen=True)
class ServerProgram:
    """The program that the lab starts for a private back end. It is ready once it listens."""

    title: str
    command: str  # looked for on PATH, and then beside Python
    install: str
    version_pattern: str  # its group is the version, in what `--version` prints
    # From a host and a port. It keeps its data in its working folder, and must wait for the disk
    # at each commit, as the reference server does, so that they compare fairly.
    launch: Callable[[str, int], Launch]
    # For a hosted service. Its speed says nothing of that, so it need not keep its data.
    stands_in: bool = False


@dataclass(frozen=True)
class Backend:
    """One way to run the server's jobs."""

    name: str  # as typed, and as stored with each job
    title: str
    # The module in this folder whose `async def connect(worker)` gives its `JobQueue`. Only the
    # worker's process imports it. None for the back end that runs inside the server.
    queue_module: str | None
    extra: str = "worker"  # of the chaoslab package, which installs `modules`
    modules: tuple[str, ...] = ()  # what its queue imports, beyond what every worker does
    options: tuple[ServeOption, ...] = ()
    program: ServerProgram | None = None
    max_concurrency: int = 1000
    # Mistakes that its queue can make on purpose, for `server_flaws`: what "the server" then does.
    flaws: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.embedded and self.name != POOL:
            raise ValueError(f'The back end "{self.name}" needs a `queue_module` to run its jobs.')

    @property
    def embedded(self) -> bool:
        """Whether it runs inside the server, and so needs no worker and can run on `sim`."""
        return self.queue_module is None
