"""Refuses a run that asks of its server what that server cannot do."""

from chaoslab.errors import UsageError
from chaoslab.faults.record import SERVER, SERVER_CODE
from chaoslab.plan.spec import RunSpec
from chaoslab.target_file.model import TABLES, Target
from chaoslab_clients.transports import TRANSPORTS


def require_possible(spec: RunSpec, target: Target | None) -> None:
    """Raises UsageError if it cannot be played against that target, or for None, without one."""
    scenario = spec.scenario
    for fault in (fault for fault in scenario.faults if fault.type.hits is SERVER_CODE):
        if not (target and target.app):
            raise UsageError(
                f"{scenario.origin}: the `{fault.kind}` fault needs a --target with `app`."
            )
    if target is None:
        return
    for fault in (fault for fault in scenario.faults if fault.type.hits.needs_own_server):
        if fault.type.hits not in (SERVER, SERVER_CODE) or not target.can_restart:
            unless = " that has no `start` or `app`" * (fault.type.hits is SERVER)
            raise UsageError(
                f"{scenario.origin}: the `{fault.kind}` fault needs the lab's own server, so it "
                f"cannot run against a target{unless}. An `outage` is the nearest that can."
            )
    own_server = {
        "`upload` in [job]": scenario.job.upload,
        "`poison_rate` in [job]": scenario.job.poison_rate,
        'run_by = "provider"': scenario.job.run_by == "provider",
        "`steps` in [job]": scenario.job.steps > 1,
        "`workers` in [server]": not scenario.server.backend.embedded,
        "[messages]": scenario.messages.every,
        f"`server_flaws` of {spec.strategy_name!r}": spec.server_flaws,
    }
    for what in (what for what, used in own_server.items() if used):
        raise UsageError(
            f"{scenario.origin}: {what} needs the lab's own server, so it cannot run against a "
            "target."
        )
    if target.submit.stream and any(each.route != "events" for each in spec.transports[:1]):
        raise UsageError(
            f"{scenario.origin}: the submit of {target.argument} answers with a stream, which the "
            f"strategy {spec.strategy_name!r} would not read. Use --strategy default."
        )
    usable = [
        each
        for route in target.routes
        for each in TRANSPORTS.values()
        if each.route == route and not each.holds_submit
    ]
    for transport in (each for each in spec.transports if each not in usable):
        lack = (
            "cannot have one" if transport.holds_submit else f"has no [{TABLES[transport.route]}]"
        )
        raise UsageError(
            f"{scenario.origin}: the strategy {spec.strategy_name!r} needs a {transport.name} "
            f"route, and {target.argument} {lack}. Choose among what it has: "
            + " ".join(f"--strategy {each.strategy}" for each in usable if each.strategy)
        )
