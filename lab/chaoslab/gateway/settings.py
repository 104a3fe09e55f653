"""The settings of the gateway: a scenario's [proxy] table."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from chaoslab.config import limits, values
from chaoslab.config.spelling import pick
from chaoslab.config.values import Flag, IntervalOrOff, ValueType, one_of, or_off
from chaoslab.gateway.presets import EDGES

Buffering = Literal["off", "nginx", "always"]


@dataclass(frozen=True)
class GatewaySettings:
    """How the gateway buffers, times out and refuses.

    `stream_cap` follows the docs of Cloud Run's request timeout and Envoy's route timeout. It
    counts from the end of the request to the end of the response.
    """

    buffering: Annotated[
        Buffering,
        one_of(Buffering),
        "`off`; `nginx`, which passes full 4 kB buffers unless the server sends "
        "`X-Accel-Buffering: no`; or `always`, which holds a response until it ends",
    ] = "off"
    websocket: Annotated[Flag, "Whether WebSocket upgrades get through"] = True
    idle_timeout: Annotated[IntervalOrOff, "The silence after which a response is cut"] = None
    stream_cap: Annotated[
        IntervalOrOff, "The time after which even a busy response or WebSocket is cut"
    ] = None
    capacity: Annotated[
        int | None,
        or_off(values.count(1, limits.CAPACITY)),
        "Requests served per second. The rest get 503",
    ] = None
    preset: Annotated[
        str | None,
        or_off(ValueType(partial(pick, known=EDGES))),
        "An edge's preset, which the other keys override",
    ] = None

    @classmethod
    def of(cls, preset: str | None = None, **keys: Any) -> "GatewaySettings":
        """The settings of a preset, if any, with these keys in place of its own."""
        return cls(preset=preset, **(EDGES[preset].keys if preset else {}) | keys)
