"""How many people a day an option would harm: its harm under each forced fault, by their rates.

A handover or a return from the background makes an app reconnect, which undoes an earlier drop.
So of the faults that strike a device, the last one decides. Lost responses and outages are taken
to be independent of those.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

import msgspec

from chaoslab.config.times import Range
from chaoslab.features.advise.rates import OUTAGE_S, Rate
from chaoslab.features.advise.settings import Settings
from chaoslab.features.advise.trials import Option, Situation, added_wait, under_way_s
from chaoslab.features.advise.workload import Workload
from chaoslab.plan.plan import make_plan
from chaoslab.plan.spec import RunSpec
from chaoslab_reports.checker.outcomes import Operation
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history.events import DeviceKind
from chaoslab_reports.stats.confidence import Estimate, interval

HARMS = ("duplicated", "late", "never_shown", "storming", "other", "undecided")

_SUPERSEDED = ("nat-drop", "handover", "background")
_RETURN_ORDER = {("nat-drop", "background"): 1, ("background", "nat-drop"): -1}
_LENGTHS, _MOMENTS = 8, 200  # the steps of the sums that stand for integrals


class Interval(msgspec.Struct, frozen=True):
    """An estimate, and its 95% confidence interval."""

    value: float
    low: float
    high: float


class Tested(msgspec.Struct, frozen=True):
    """What one situation did to one kind of device. None is a result that was never shown."""

    situation: Situation
    kind: DeviceKind
    operations: int  # that met the fault; with none, all who would meet it count as harmed
    harmed: int  # the undecided too
    harms: dict[str, int]
    median_wait_s: float | None
    longest_wait_s: float | None
    people_a_day: float


class Forecast(msgspec.Struct, frozen=True):
    """The people that an option would harm in a day."""

    name: str  # of its strategy in the runs
    settings: Settings
    harmed: Interval
    by_harm: dict[str, float]
    unseen: float  # how many more could be harmed with no fault, too rarely to have been seen
    tested: tuple[Tested, ...]

    @property
    def longest_wait(self) -> float:
        """Of those who met a fault."""
        met = (each for each in self.tested if each.operations and each.situation != "calm")
        return max((math.inf if (w := t.longest_wait_s) is None else w for t in met), default=0.0)

    @property
    def is_unclear(self) -> bool:
        return any(not each.operations or "undecided" in each.harms for each in self.tested)


class Case(NamedTuple):
    """One operation that met its situation."""

    kind: DeviceKind
    harms: frozenset[str]
    wait_s: float
    job_s: float
    left_s: float  # of its time under way, when the fault struck


def cases_of(workload: Workload, situation: Situation, spec: RunSpec, run: Run) -> list[Case]:
    """The operations on which the run's fault had its effect. An inconclusive run has none."""
    if run.verdict == "inconclusive":
        return []
    planned, cases = make_plan(spec.scenario, spec.seed).devices, []
    for operation in run.operations:
        device = planned[operation.device]
        job_s = device.operations[0].job_duration
        left = under_way_s(workload, job_s)
        left -= device.faults[0].at if situation in _SUPERSEDED else 0
        if situation == "calm" or (0 in operation.faults and left >= 0):
            wait = added_wait(operation, job_s, run.fault_windows)
            cases.append(Case(operation.kind, _harms(operation), wait, job_s, left))
    return cases


def chance_of(workload: Workload, rate: Rate) -> float:
    """The share of operations that meet the fault at least once."""
    if not rate.every_s:
        return rate.share
    lasts = OUTAGE_S * (rate.fault == "outage")
    spans = (under_way_s(workload, job_s) + lasts for job_s in _lengths(workload.job))
    return fmean(-math.expm1(-span / rate.every_s) for span in spans)


def forecast(
    workload: Workload, option: Option, job: Range, cases: Mapping[Situation, Sequence[Case]]
) -> Forecast:
    """`job` is the length of the simulated jobs, which may be shorter than the workload's."""
    harmed, unseen, tested = [], 0.0, []
    by_harm = dict.fromkeys(HARMS, 0.0)
    for kind, share in workload.mix.items():
        people = share * workload.per_day
        own = {name: [each for each in met if each.kind == kind] for name, met in cases.items()}
        strata = list(_strata(workload, kind, job, own))
        for stratum in strata:
            value, low, high = (people * each for each in stratum.harmed())
            if stratum.situation == "calm" and stratum.cases and not value:
                # Everyone else is in this stratum, so its bound would drown those of the faults.
                unseen, high = math.hypot(unseen, high), 0.0
            harmed.append(Estimate(value, low, high))
            for harm in HARMS:
                by_harm[harm] += people * stratum.chance * stratum.share_with(harm)
        for name in dict.fromkeys(stratum.situation for stratum in strata):
            a_day = people * sum(each.harmed().value for each in strata if each.situation == name)
            tested.append(_tested(name, kind, own[name], a_day))
    return Forecast(option.name, option.settings, _sum(harmed), by_harm, unseen, tuple(tested))


class _Stratum(NamedTuple):
    """A share of all operations, and the weighted cases that speak for it."""

    situation: Situation
    chance: float
    cases: Sequence[tuple[Case, float]]
    extrapolated: bool = False  # an app has longer to recover than its cases had

    def share_with(self, *harms: str) -> float:
        if not (whole := sum(weight for _, weight in self.cases)):
            return float("undecided" in harms)
        return sum(weight for case, weight in self.cases if case.harms & {*harms}) / whole

    def harmed(self) -> Estimate:
        weights = [weight for _, weight in self.cases]
        size = sum(weights) ** 2 / (sum(each**2 for each in weights) or 1)  # Kish's
        share = min(1.0, self.share_with(*HARMS))
        proven = 0.0 if self.extrapolated else min(1.0, self.share_with(*HARMS[:-1]))
        low, high = interval(proven * size, size)[0], interval(share * size, size)[1]
        return Estimate(*(self.chance * each for each in (share, low, high)))


def _strata(
    workload: Workload, kind: DeviceKind, job: Range, cases: Mapping[Situation, Sequence[Case]]
) -> Iterator[_Stratum]:
    """Parts that no operation is in two of. Each counts only those that the last left unharmed."""
    rates, rest = workload.rates_of(kind), 1.0
    calm = [(case, 1.0) for case in cases["calm"]]
    is_calm = math.prod(1 - chance_of(workload, rate) for rate in rates)
    for rate in (rate for rate in rates if rate.fault not in _SUPERSEDED):
        evenly = [(case, 1.0) for case in cases[rate.fault]]
        yield (stratum := _Stratum(rate.fault, rest * chance_of(workload, rate), evenly))
        rest -= stratum.harmed().value
    timed = [rate for rate in rates if rate.fault in _SUPERSEDED]
    scale = job.high / workload.job.high
    last = {rate: _chances_of_being_last(workload, rate, timed, scale) for rate in timed}
    # Exactly one is the last, if any strikes.
    struck = 1 - math.prod(1 - chance_of(workload, rate) for rate in timed)
    rest *= struck / (sum(map(sum, last.values())) or 1)
    for rate, (recent, earlier) in last.items():
        met = cases[rate.fault]
        weighted = [
            (case, _stands(workload, rate, timed, case.left_s, case.job_s / scale)) for case in met
        ]
        yield _Stratum(rate.fault, rest * recent, weighted)
        if earlier:
            first_half = [(case, 1.0) for case in met if case.left_s > case.job_s / 2]
            yield _Stratum(rate.fault, rest * earlier, first_half, extrapolated=True)
    yield _Stratum("calm", is_calm, calm)


def _chances_of_being_last(
    workload: Workload, rate: Rate, timed: Sequence[Rate], scale: float
) -> tuple[float, float]:
    """The chance that it is the last fault: in the stretch that was simulated, and before that."""
    recent = earlier = 0.0
    for job_s in _lengths(workload.job):
        whole, simulated = under_way_s(workload, job_s), under_way_s(workload, job_s * scale)
        per_second = 1 / rate.every_s if rate.every_s else rate.share / (whole or 1)

        def within(start: float, end: float, job_s: float = job_s) -> float:
            moments = _midpoints(start, end, _MOMENTS)
            return (end - start) * fmean(
                _stands(workload, rate, timed, at, job_s) for at in moments
            )

        recent += per_second * within(0, simulated) / _LENGTHS
        earlier += per_second * within(simulated, whole) / _LENGTHS
    return recent, earlier


def _stands(
    workload: Workload, rate: Rate, timed: Sequence[Rate], left_s: float, job_s: float
) -> float:
    """The chance that no fault follows one which struck so long before the operation's end.

    Against a NAT drop, a spell in the background counts from its end, when the app reconnects.
    """
    whole, chance = under_way_s(workload, job_s), 1.0
    for other in timed:
        away = workload.away * _RETURN_ORDER.get((rate.fault, other.fault), 0)
        span = min(whole, max(0.0, left_s + away))
        if other.every_s:
            chance *= math.exp(-span / other.every_s)
        elif other != rate:  # one that is given as a share strikes once at most
            chance *= 1 - other.share * span / (whole or 1)
    return chance


def _sum(parts: Sequence[Estimate]) -> Interval:
    """The sum of independent estimates, by recovering a variance from each end (MOVER)."""
    value = sum(each.value for each in parts)
    below = math.hypot(*(each.value - each.low for each in parts))
    above = math.hypot(*(each.high - each.value for each in parts))
    return Interval(value, max(0.0, value - below), value + above)


def _harms(operation: Operation) -> frozenset[str]:
    missed = "late" if operation.late else "never_shown"
    named = {missed if harm in ("missed", "lost") else harm for harm in operation.harms}
    if not named and (operation.outcome == "undecided" or operation.awaits_messages):
        return frozenset(["undecided"])
    return frozenset(harm if harm in HARMS else "other" for harm in named)


def _tested(situation: Situation, kind: DeviceKind, cases: Sequence[Case], a_day: float) -> Tested:
    waits = [case.wait_s for case in cases] or [math.inf]
    middle, longest = (None if w == math.inf else round(w, 2) for w in (median(waits), max(waits)))
    harms = dict(Counter(harm for case in cases for harm in sorted(case.harms)))
    harmed = sum(bool(case.harms) for case in cases)
    return Tested(situation, kind, len(cases), harmed, harms, middle, longest, a_day)


def _lengths(job: Range) -> Iterable[float]:
    return _midpoints(job.low, job.high, _LENGTHS)


def _midpoints(start: float, end: float, count: int) -> list[float]:
    return [start + (end - start) * (step + 0.5) / count for step in range(count)]
