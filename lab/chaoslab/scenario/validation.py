"""Checks the keys of a scenario that bear on each other."""

from collections.abc import Iterator, Sequence

from chaoslab.config import limits
from chaoslab.config.errors import ConfigError, show
from chaoslab.config.quantities import write_size
from chaoslab.config.tables import key_error, place
from chaoslab.config.times import write_time
from chaoslab.faults.record import WORKER
from chaoslab.scenario.flaws import FLAWS
from chaoslab.scenario.model import ProviderSettings, Scenario

# Of a key that is set and needs another: its place, whether it has that, and what it is.
KeyNeed = tuple[str, bool, str]


def check_jobs(scenario: Scenario) -> None:
    """Refuses too many events in one job, and what a provider's jobs cannot have."""
    job, longest = scenario.job, scenario.job.duration.high
    for key, table, every, most in (
        ("progress_every", "[job]", job.progress_every, limits.PROGRESS_EVENTS),
        ("every", "[messages]", scenario.messages.every, limits.MESSAGES),
    ):
        if every and longest / every > most:
            found = f"found {write_time(every)} in a job of {write_time(longest)}"
            raise key_error(key, table, f"{found}, expected at most {most:,} in one job")
    for key, table, used in (
        ("poison_rate", "[job]", job.poison_rate),
        ("every", "[messages]", scenario.messages.every),
        ("steps", "[job]", job.steps > 1),
        ("workers", "[server]", not scenario.server.backend.embedded),
        ("kind", "[[faults]]", any(fault.type.hits is WORKER for fault in scenario.faults)),
    ):
        if used and job.run_by == "provider":
            problem = 'a provider\'s jobs take no worker and no messages. Set run_by = "pool"'
            raise key_error(key, table, problem)


def check_keys_matter(points: Sequence[Scenario]) -> None:
    """Refuses a key with no effect at any point, or the run would pass without testing it."""
    needs = [need for point in points for need in _needs(point)]
    needs += [need for point in points for need in _burst_needs(point)]
    met = {where for where, is_met, _ in needs if is_met}
    for where, _, why in needs:
        if where not in met:
            raise ConfigError(f"{where}: {why}")


def _needs(scenario: Scenario) -> Iterator[KeyNeed]:
    job, server, external = scenario.job, scenario.server, scenario.job.run_by == "provider"
    provider, pool = (f'it needs run_by = "{who}" in [job]' for who in ("provider", "pool"))
    both = "`progress_every` is set too; keep one of them"
    step_fails = job.steps > 1 and job.failure_rate + job.poison_rate > 0
    failing_steps = "it needs steps = 3, and a `failure_rate` or a `poison_rate`"
    for table, key, is_met, why in (
        ("job", "progress_events", not job.progress_every, both),
        ("job", "poison", job.poison_rate > 0, "it needs a `poison_rate`"),
        ("job", "fail_step", step_fails, failing_steps),
        ("server", "worker_timeout", not server.backend.embedded, "it needs other `workers`"),
        ("messages", "size", scenario.messages.every is not None, "it needs `every`"),
        ("server", "concurrency", not external, pool),
        ("server", "attempts", not external, pool),
        ("server", "attempt_timeout", not external, pool),
    ):
        settings = getattr(scenario, table)
        if getattr(settings, key) != getattr(type(settings), key):
            yield place(key, f"[{table}]"), is_met, why
    if scenario.provider != ProviderSettings():
        yield "[provider]", external, provider
    for name, flaws in scenario.server_flaws.items():
        for flaw in flaws:
            if needs := FLAWS[flaw].needs:
                where = f"{show(flaw)} in [strategies.{name}]"
                yield where, needs.is_met(scenario), f"it needs {needs.words}"


def _burst_needs(scenario: Scenario) -> Iterator[KeyNeed]:
    """Each `loss_burst`, which needs some loss to shape."""
    network = {"loss": scenario.network.loss, "loss_burst": scenario.network.loss_burst or 0}
    tables = {"[network]": network}
    for number, fault in enumerate(scenario.faults, 1):
        tables[f"[[faults]] number {number}"] = fault.options.link_changes()
    # A table without `loss` takes it from another, and [network] lends its bursts to faults.
    any_loss = any(0 < table.get("loss", 0) < 1 for table in tables.values())
    why = "it shapes packet loss, and needs a `loss` above 0% and under 100%"
    for title, table in tables.items():
        if table.get("loss_burst"):
            borrows = table is network or "loss" not in table
            acts = any_loss if borrows else 0 < table["loss"] < 1
            yield place("loss_burst", title), acts, f"{why}. Set that, or remove this key"


def check_size(scenario: Scenario) -> None:
    """Refuses more operations, hits of faults or uploads than one run can hold."""
    count, each = scenario.devices.count, scenario.devices.operations
    if count * each > limits.OPERATIONS:
        raise ConfigError(
            f"found {count:,} devices with {each:,} `operations` each, "
            f"expected at most {limits.OPERATIONS:,} operations in all"
        )
    hits = sum(max(1, round(fault.share * count)) for fault in scenario.faults)
    if hits > limits.FAULT_HITS:
        raise ConfigError(
            f"found {count:,} devices, which the faults would hit {hits:,} times, "
            f"expected at most {limits.FAULT_HITS:,} hits in all"
        )
    if (upload := scenario.job.upload) and count * upload > limits.UPLOAD_BYTES_IN_ALL:
        raise ConfigError(
            f"found {count:,} devices with an `upload` of {write_size(upload)} each, "
            f"expected at most {write_size(limits.UPLOAD_BYTES_IN_ALL)} in all"
        )
