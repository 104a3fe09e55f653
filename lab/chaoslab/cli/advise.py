"""The options of `chaoslab advise`, which recommends a pattern and its timers for a workload."""

from pathlib import Path
from typing import Annotated, Any

import typer

from chaoslab.cli.options import Browser, Http, Mobile, Out, Seed, option


def _text(metavar: str, *sentences: str) -> Any:
    return option(metavar, " ".join(sentences))


def advise(
    job: Annotated[
        str | None,
        _text(
            "TIME",
            "How long a job takes, or a range: up to 12 h, or 24 h if nobody waits.",
            "Default: 20s..30s.",
        ),
    ] = None,
    patience: Annotated[
        str | None,
        _text("TIME", "How long a person waits once the job is done: 1s to 1h. Default: 60s."),
    ] = None,
    app: Annotated[
        str | None,
        _text(
            "MIX",
            "web, mobile, mixed (half each) or a mix such as '70% mobile'.",
            "Default: by --mobile and --browser, or mobile on a cellular network, or else web.",
        ),
    ] = None,
    per_day: Annotated[
        str | None, _text("COUNT", "Operations a day, such as 50k. Default: 10,000.")
    ] = None,
    rate: Annotated[
        list[str] | None,
        _text(
            "FAULT=RATE",
            "How often nat-drop, handover, background, lost-response or outage happens:",
            "nat-drop=2% (of operations), web:handover=3/h, outage=1/week, handover=never.",
            "Repeatable. Default: assumed by network, and marked so.",
        ),
    ] = None,
    background: Annotated[
        str | None,
        _text(
            "RATE",
            "How often the app goes to the background: 30% (of operations), 'every 2m', never.",
            "Default: every 5m on mobile, every 1h on the web.",
        ),
    ] = None,
    away: Annotated[
        str | None, _text("TIME", "How long it stays there: 1s to 1h. Default: 60s.")
    ] = None,
    messages: Annotated[
        str | None,
        _text("RATE", "Messages that must all arrive, up to 50/s: 5/s, 30/min, 'every 2s'."),
    ] = None,
    direction: Annotated[
        str | None, _text("WAY", "Of the messages: down (to the app; the default), up or both.")
    ] = None,
    progress: Annotated[
        str | None,
        _text("COUNT", "Progress events in a job: 0 to 100. Default: one a second, up to 10."),
    ] = None,
    steps: Annotated[str | None, _text("COUNT", "Steps in a job. Default: 1.")] = None,
    waits: Annotated[
        str | None, _text("yes|no", "Whether a person waits for the result. Default: yes.")
    ] = None,
    proxy: Annotated[
        list[str] | None,
        _text(
            "KIND",
            "plain (the default), nginx, buffering, no-websocket, or an edge's preset such as alb.",
            "Repeatable.",
        ),
    ] = None,
    idle_timeout: Annotated[
        str | None, _text("TIME", "After which the proxy closes a silent connection: 1s or more.")
    ] = None,
    network: Annotated[
        str | None,
        _text(
            "NAME",
            "broadband (30ms round trip), wifi (50ms, 0.5% loss), cellular (100ms, 1%) or",
            "bad-cellular (300ms, 10%). Default: cellular if any app is mobile, or else broadband.",
        ),
    ] = None,
    rtt: Annotated[
        str | None, _text("TIME", "In place of the network's round trip: up to 2s.")
    ] = None,
    loss: Annotated[str | None, _text("SHARE", "In place of its packet loss: up to 45%.")] = None,
    http: Http = None,
    mobile: Mobile = None,
    browser: Browser = None,
    devices: Annotated[
        int | None,
        option(
            "N",
            "The sample for each option and fault. Default: what fits in a minute on two cores.",
            min=1,
            max=100_000,
        ),
    ] = None,
    seed: Seed = 1,
    save: Annotated[
        Path | None,
        _text(
            "FILE",
            "A scenario with the recommendation. It never replaces a file.",
            "Default: workload.toml in --out.",
        ),
    ] = None,
    out: Out = None,
) -> None:
    """Recommend a pattern and its timers for a workload, and say whom each option would harm."""
    from chaoslab.features.advise.run import advise_on
    from chaoslab.features.advise.workload import WorkloadOptions

    typed = WorkloadOptions(
        job=job,
        patience=patience,
        messages=messages,
        direction=direction,
        progress=progress,
        steps=steps,
        waits=waits,
        proxy=proxy or (),
        idle_timeout=idle_timeout,
        network=network,
        rtt=rtt,
        loss=loss,
        app=app,
        http=http,
        mobile=mobile,
        browser=browser,
        background=background,
        away=away,
        per_day=per_day,
        rate=rate or (),
    )
    raise typer.Exit(advise_on(typed, devices=devices, seed=seed, save=save, out=out))
