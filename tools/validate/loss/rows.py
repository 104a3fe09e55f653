"""What is compared: each row is one case under one set of conditions."""

from dataclasses import dataclass, replace

RTT_S = 0.1
# Linux's usual 15 would take a quarter of an hour. Both sides get this lower one.
RETRIES = 5
KEEP_ALIVE_S = 1


@dataclass(frozen=True)
class Row:
    case: str  # a function in cases.py
    trials: int  # on the kernel
    loss: float = 0.0
    burst: float | None = None
    patience: float = 30.0  # a trial that takes longer counts as never ending
    bare: bool = False  # each of the server's writes leaves in a packet of its own
    limit: bool = False  # the model is known to differ here, and the page says so

    @property
    def conditions(self) -> str:
        bursts = f", bursts of {self.burst:g} s" if self.burst else ""
        bare = ", bare server" if self.bare else ""
        return f"{self.loss:.0%}{bursts}{bare}"


@dataclass(frozen=True)
class Plan:
    rows: tuple[Row, ...]
    seconds: float  # every trial is over by then, unless the machine is busy
    model_trials: int  # for each one on the kernel
    false_alarms: float  # the most that chance may fail it, if the model is right
    # A row, and conditions that make the model wrong for it on purpose. They must disagree.
    controls: tuple[tuple[Row, Row], ...]

    @property
    def modelled(self) -> tuple[Row, ...]:
        return tuple(dict.fromkeys((*self.rows, *(wrong for _, wrong in self.controls))))


@dataclass(frozen=True)
class Measured:
    seconds: list[list[float]]  # for each row, of the trials that got to their start
    lag: float = 0.0  # what the machine's own delays add to an exchange, nine times in ten
    relay_lag: float = 0.0  # the mean, for one packet
    dropped: int = 0  # packets, by nftables' own count


EXCHANGES = ("request", "event", "large_response")
DEATHS = ("stall", "client_gives_up", "server_gives_up", "keep_alive")

_REQUEST = Row("request", 400, 0.3)
_LARGE = Row("large_response", 400, 0.3)
_SHORT_LARGE = Row("large_response", 80, 0.3, patience=6.0)

FULL = Plan(
    (
        *(
            Row(case, 400, loss, burst, limit=(case, loss, burst) == ("event", 0.3, None))
            for case in EXCHANGES
            for loss, burst in ((0.1, None), (0.3, None), (0.3, 0.5))
        ),
        replace(_REQUEST, bare=True, limit=True),
        Row("watchdog", 150, 0.1),
        *(Row(case, 30, patience=45.0) for case in DEATHS),
        Row("connect_gives_up", 30, 1.0, patience=150.0),
    ),
    seconds=195.0,
    model_trials=2,
    false_alarms=0.01,
    controls=((_REQUEST, replace(_REQUEST, loss=0.1)), (replace(_LARGE, burst=0.5), _LARGE)),
)

SHORT = Plan(
    (
        Row("request", 80, 0.3, patience=6.0),
        Row("event", 80, 0.3, patience=10.0),
        _SHORT_LARGE,
        Row("request", 80, 0.3, 0.5, patience=6.0),
        Row("stall", 15, patience=9.0),
        Row("keep_alive", 15, patience=14.0),
    ),
    seconds=16.0,
    model_trials=1,
    false_alarms=1e-4,
    controls=((_SHORT_LARGE, replace(_SHORT_LARGE, loss=0.0)),),
)
