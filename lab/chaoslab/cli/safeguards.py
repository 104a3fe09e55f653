"""The options of `chaoslab safeguards`, which shows what each safeguard is needed for."""

from typing import Annotated

import typer

from chaoslab.cli.options import Browser, Http, Mobile, Out, Seed, option


def safeguards(
    transport: Annotated[
        list[str] | None, option("NAME", "Only this transport, such as long-poll. Repeatable.")
    ] = None,
    fault: Annotated[
        list[str] | None, option("KIND", "Only this kind of fault, such as nat-drop. Repeatable.")
    ] = None,
    devices: Annotated[int, option("N", "Devices in each run. More find rarer harm.")] = 16,
    http: Http = None,
    mobile: Mobile = None,
    browser: Browser = None,
    seed: Seed = 1,
    out: Out = None,
) -> None:
    """Show which safeguard each transport needs, by protocol and stack.

    Each job takes 20 to 30 s, and a safeguard is switched off only where it can act. A change in
    cost is shown if it is significant, and at least 1 s or 20% of the requests or bytes. That takes
    at least 8 devices.

    Switching off the watchdog also switches off fresh_connection. A stack's own timers can cover
    for the watchdog, but Firefox's do so only in a request's first minute.
    """
    from chaoslab.features.run.play import run_scenarios
    from chaoslab.features.safeguards import select_trials

    specs = select_trials(
        transport or [],
        fault or [],
        devices=devices,
        seed=seed,
        http=http,
        mobile=mobile,
        browser=browser,
    )
    raise typer.Exit(run_scenarios(specs, out, baseline=None))
