"""A hunt of the reference server, beside the baseline's commit."""

from collections.abc import Iterator
from statistics import median

from tools.bench.figure import Figure

from .baseline import BASELINE, baseline_environment
from .commands import CHAOSLAB, times

SCHEDULES = 500  # as a hunt has by default
SEEDS = (1, 2, 3)


def figures() -> Iterator[Figure]:
    hunt = [*CHAOSLAB, "hunt", "--strategy", "default", "--schedules", str(SCHEDULES), "--seed"]
    with baseline_environment() as env:
        rounds = [(times([*hunt, str(n)])[0], times([*hunt, str(n)], env)[0]) for n in SEEDS]
    now, then = (SCHEDULES / median(cpu_s) for cpu_s in zip(*rounds, strict=True))
    ratio = median(old_s / new_s for new_s, old_s in rounds)
    yield Figure(
        f"Schedules per CPU second in a hunt, over those at commit {BASELINE}",
        f"It times the whole of `chaoslab hunt --strategy default`, with {SCHEDULES} schedules. "
        "Each version draws its own; half of today's are on HTTP/2, which the baseline lacks. "
        f"They take turns, and it is the median ratio of {len(SEEDS)} seeds.",
        f"{now:.0f} a CPU second",
        f"{then:.0f} a CPU second",
        f"{ratio:.2f}",
        "at least 2",
        ratio >= 2,
    )
