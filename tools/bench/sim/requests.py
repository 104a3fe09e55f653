"""The whole lab against its server alone, under the same requests."""

from collections.abc import Iterator
from statistics import median

from chaoslab.engines.sim.pool import worker_pool
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab_reports.history.events import RequestSeen
from tools.bench.figure import Figure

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
MIXES = {"default": "SSE", "polling": "polling"}
METHOD = (
    "100 devices each follow four 1 s jobs, by SSE or by polling four times a second. The same "
    "requests are then sent over loopback, at the same times, to the reference server in a process "
    "of its own, with the same store and garbage collector settings. The lab pays for clients, "
    "links, gateway, server and stored history, and the baseline for the server's process alone. A "
    f"stream counts as one request. The result is the median ratio of {ROUNDS} rounds."
)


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
        f"Request rate with {mix}, over that of the server alone",
        METHOD,
        f"{median(lab_rates):,.0f} requests per CPU s; the ratio ranged from {min(ratios):.2f} to "
        f"{max(ratios):.2f}",
        f"{median(server_rates):,.0f} requests per CPU s",
        f"{median(ratios):.2f}",
        "at least 1.2",
        median(ratios) >= 1.2,
    )
