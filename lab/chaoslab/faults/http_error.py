"""The gateway replaces a share of the answers with an error."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from random import Random
from typing import Annotated, Self

from chaoslab.config import values
from chaoslab.config.errors import Unexpected
from chaoslab.config.quantities import write_share
from chaoslab.config.times import write_time
from chaoslab.faults.record import GATEWAY, FaultOptions, FaultType, Injected, Injection, Timing
from chaoslab.gateway.errors import ErrorAnswer, ErrorRule, When
from chaoslab.interfaces import System
from chaoslab.network.exposure import ExposureTracker
from chaoslab_reports.history.events import FaultTraits


def _status(value: object) -> int:
    expected = "an error that may pass: 408, 429, or 500 to 599"
    try:
        status = values.count(408, 599)(value)
    except Unexpected:
        raise Unexpected(value, expected) from None
    if status < 500 and status not in (408, 429):
        raise Unexpected(value, expected)
    return status


def _rate(value: object) -> float:
    if not (rate := values.share(value)):
        raise Unexpected(value, "a share above 0%, or the fault would do nothing")
    return rate


def _whole_seconds(value: object) -> float:
    if (time := values.time(value)) % 1:
        raise Unexpected(value, "whole seconds, which is all that Retry-After can say")
    return time


@dataclass(frozen=True)
class HttpErrorOptions(FaultOptions):
    """Which error, how often, and whether the server has acted by then."""

    status: Annotated[int, values.ValueType(_status), "408, 429, or 500 to 599"] = 503
    rate: Annotated[
        float, values.ValueType(_rate, "share"), "Share of answers replaced, each by chance"
    ] = 1.0
    retry_after: Annotated[
        float | None,
        values.or_off(values.ValueType(_whole_seconds, "seconds")),
        "The error's `Retry-After`, in whole seconds",
    ] = None
    when: Annotated[
        When,
        values.one_of(When),
        "`before` the server gets the request, or `after` it has acted on it",
    ] = "before"

    def details(self) -> list[str]:
        which = "every answer" if self.rate == 1 else f"{write_share(self.rate)} of answers"
        acts = "before the server acts" if self.when == "before" else "after the server has acted"
        wait = [] if self.retry_after is None else [f"Retry-After {write_time(self.retry_after)}"]
        return [f"{self.status} for {which} {acts}", *wait]

    @classmethod
    def draw(cls, random: Random) -> Self:
        return cls(
            status=random.choice((429, 500, 502, 503, 504)),
            rate=random.choice((0.2, 0.5, 0.8, 1.0)),
            retry_after=random.choice((None, None, 1.0, 5.0, 20.0)),
            when=random.choice(("before", "after")),
        )

    def plainer(self) -> Iterator[Self]:
        yield type(self)()
        for key, usual in vars(type(self)()).items():
            yield replace(self, **{key: usual})


async def inject(options: HttpErrorOptions, system: System, exposure: ExposureTracker) -> Injection:
    # A stream for each device, so that one's draws do not turn on how much the others send.
    random_of = cache(partial(system.random_stream, exposure.fault))
    wait = None if options.retry_after is None else int(options.retry_after)
    # With CORS headers, or a page on another origin would see a network error and no status.
    answer = ErrorAnswer(options.status, wait, (exposure.fault,), readable_by_pages=True)
    rule = ErrorRule(answer, options.when, lambda device: random_of(device).random() < options.rate)
    with system.gateway.replacing_answers(rule):
        yield Injected("gateway", cuts_off=options.rate == 1)


FAULT = FaultType(
    name="http-error",
    summary="The gateway answers a share of requests with an error. Streams that are open go on",
    hits=GATEWAY,
    options=HttpErrorOptions,
    inject=inject,
    traits=FaultTraits("touched", if_idle="replaced no answer of an unfinished operation"),
    # Until every job has ended, since that is when `sync` is answered.
    timings=(
        Timing(
            "submit",
            "For the first 40 s, the server acts and the gateway answers 503",
            {"for": "40s", "when": "after"},
        ),
    ),
)
