"""The whole lab against its server alone, under the same requests."""

from collections.abc import Iterator
from statistics import median

from chaoslab.engines.sim.pool import worker_pool
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab_reports.history.events import RequestSeen

from .figure import Figure
from .loopback import server_alone
from .runs import ROUNDS, timed

# The jobs are short because the server alone has to sit through them on the wall clock.
SCENARIO = """
duration = "8s"
devices = { count = 100, start = "0s..1.5s", operations = 4, think = "0.3s" }
job = { duration = "1s" }
network = { rtt = "10ms" }
strategies.polling = { base = "poll", poll_interval = "0.25s" }
"""
MIXES = {"default": "submits and event streams", "polling": "submits and status requests"}


def figures() -> Iterator[Figure]:
    for strategy, mix in MIXES.items():
        yield _figure(RunSpec(parse(SCENARIO, "requests"), strategy), mix)


def _figure(spec: RunSpec, mix: str) -> Figure:
    lab_rates, server_rates = [], []
    with worker_pool(1) as pool, server_alone() as server:
        # Each side warms up once. Then they take turns, so that both meet the same machine.
        events = timed(pool, spec).events
        server.replay(spec, events)
        requests = sum(isinstance(event, RequestSeen) for event in events)
        for _ in range(ROUNDS):
            lab_rates.append(requests / timed(pool, spec).cpu_s)
            server_rates.append(requests / server.replay(spec, events))
    ratios = [lab / alone for lab, alone in zip(lab_rates, server_rates, strict=True)]
    return Figure(
        f"the whole lab over its server alone on loopback, {requests:,} {mix}",
        f"{median(lab_rates):,.0f} requests per CPU s",
        f"{median(server_rates):,.0f} requests per CPU s",
        f"{median(ratios):.2f}, from {min(ratios):.2f} to {max(ratios):.2f} in {ROUNDS} rounds",
        "at least 0.5, aiming at 1.0",
        median(ratios) >= 0.5,
    )
