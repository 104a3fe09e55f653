"""The options of `chaoslab hunt`, which searches random faults for one that does harm."""

from typing import Annotated

import typer

from chaoslab.cli.options import Browser, Http, Mobile, Out, Seed, option


def hunt(
    strategy: Annotated[
        str | None,
        option("NAME", "The strategy to break. Default: default, or with --target, none."),
    ] = None,
    scenario: Annotated[
        str | None, option("FILE", "A scenario that defines the strategy, if not built in.")
    ] = None,
    target: Annotated[
        str | None, option("FILE", "A target file with `app`, in place of the lab's server.")
    ] = None,
    schedules: Annotated[
        int, option("COUNT", "How many schedules to try.", min=1, max=1_000_000)
    ] = 500,
    http: Http = None,
    mobile: Mobile = None,
    browser: Browser = None,
    kind: Annotated[str | None, option("web|mobile", "Only this kind of device.")] = None,
    seed: Seed = 1,
    out: Out = None,
) -> None:
    """Search random faults for one that does harm, and shrink it.

    A schedule has 1 to 3 devices with 1 to 3 operations each, jobs of up to 3 minutes, and 1 to 4
    faults that heal within 5 minutes. The protocol, stacks and kind of device are drawn too, unless
    an option or the scenario fixes them. Harm that needs one stack and one protocol can take a few
    hundred schedules to find.

    With --target or your own client, other schedules aim at the submit, the subscription and the
    job's end, or stay away for up to 23 hours.

    A hunt sends no messages, and of the server flaws it can try only memory-only.
    """
    from chaoslab.features.hunt.run import hunt_for_harm

    fixed = {"http": http, "mobile": mobile, "browser": browser, "kind": kind}
    raise typer.Exit(
        hunt_for_harm(
            strategy, scenario, target=target, schedules=schedules, seed=seed, out=out, **fixed
        )
    )
