"""What `advise` says, before the runs and after."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from chaoslab.config.times import write_range, write_time
from chaoslab.features.advise.advice import FAST_S, Advice
from chaoslab.features.advise.draft import Draft
from chaoslab.features.advise.measures import LEAST_TIME_S, MARGIN
from chaoslab.features.advise.verdict import Difference, Rival, Verdict
from chaoslab.features.advise.workload import Workload
from chaoslab.scenario.describe import assumptions, describe_gateway
from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.checker.run import Run
from chaoslab_reports.wording import counted, listed, seconds

RULE = (
    "Rule: a difference is clear when the 95% intervals do not overlap and the figures are "
    f"{MARGIN:.0%} apart (times also {LEAST_TIME_S:g} s). Harm decides first, then what the person "
    "sees, then cost."
)


def workload_lines(workload: Workload, draft: Draft) -> Iterator[str]:
    parts = [f"a {workload.app} app", f"jobs of {write_range(workload.job)}"]
    if workload.steps > 1:
        parts[-1] += f" in {workload.steps:,} steps"
    if every := workload.message_every:
        way = "up" if not workload.down_every else "each way" if workload.up_every else "down"
        parts.append(f"a message {way} every {write_time(every)}")
    parts.append("a person waits" if workload.waits else "nobody waits")
    given = {subject: text for subject, (_, text) in assumptions(draft.scenario).items()}
    yield f"Workload: {'; '.join(parts)}."
    yield f"  The proxy {describe_gateway(draft.scenario.proxy)}."
    yield "Assumptions, not measurements:"
    yield f"  Network ({workload.network_name}): {given['network']}."
    if workload.up_every:
        yield f"  Messages: {given['messages']}."
    yield from (f"  {note}" for note in draft.notes)


def advice_lines(advice: Advice, left_out: Mapping[str, str]) -> Iterator[str]:
    yield f"The usual advice picks {advice.strategy}: {advice.pattern}."
    yield f"  Its rule: {advice.rule}."
    yield from (f"  {remark}" for remark in advice.remarks)
    yield from (f"  Left out: {name}, since {why}." for name, why in left_out.items())


def verdict_lines(verdict: Verdict) -> Iterator[str]:
    yield _headline(verdict)
    for standing in ("better", "a trade-off", "level", "worse"):
        yield from (f"  {_against(rival, verdict.pick)}" for rival in verdict.having(standing))


def caution_lines(verdict: Verdict, runs: Mapping[str, Run]) -> Iterator[str]:
    """What a comparison alone would hide."""
    pick = verdict.pick
    for name, each in runs.items():
        tally = Tally(each.operations)
        counts = {**tally.harms, "undecided": tally.outcomes["undecided"]}
        if found := [f"{count:,} {harm}" for harm, count in counts.items() if count]:
            yield f"With {name}, of {counted(tally.size, 'operation')}: {listed(found)}."
    if unsettled := [rival for rival in verdict.rivals if _could_turn(rival)]:
        each_lead = (f"{rival.name} on {_figures(_could_turn(rival))}" for rival in unsettled)
        yield (
            f"Ahead of {pick}, but within sampling error: {'; '.join(each_lead)}. "
            "More --devices may settle that."
        )


def premise_lines(verdict: Verdict, run: Run) -> Iterator[str]:
    """The rule for staying synchronous names a figure that only the run can give."""
    if verdict.pick == "sync" and (p99 := run.metrics["wait_p99_s"]) and p99 >= FAST_S:
        default = next(rival for rival in verdict.rivals if rival.name == "default")
        yield (
            f"With handshakes and retransmissions, the p99 wait of sync was {seconds(p99)}. Held "
            f"strictly to its {write_time(FAST_S)}, the advice would pick default instead, which "
            f"was {default.standing} here."
        )


def _headline(verdict: Verdict) -> str:
    pick = verdict.pick
    if verdict.agreement == "differs":
        if better := verdict.having("better"):
            return f"The measurement differs from the advice: {pick} loses to {_leads(better)}."
        leads = _leads(verdict.having("a trade-off"))
        return f"The measurement differs from the advice in part: {pick} is behind {leads}."
    level = listed(rival.name for rival in verdict.having("level"))
    if verdict.agreement == "agrees":
        ties = f" It is level with {level}." if level else ""
        return f"The measurement agrees with the advice: nothing clearly beats {pick}.{ties}"
    return f"The measurement cannot tell {pick} apart from {level}."


def _leads(rivals: Sequence[Rival]) -> str:
    alike = defaultdict[str, list[str]](list)
    for rival in rivals:
        alike[listed(each.measure.label for each in rival.deciding_gains)].append(rival.name)
    return "; ".join(f"{listed(names)} on {labels}" for labels, names in alike.items())


def _against(rival: Rival, pick: str) -> str:
    sides = (("Ahead", rival.better), ("Behind", rival.worse))
    found = " ".join(f"{side} on {_figures(each)}." for side, each in sides if each)
    return f"{rival.name}: {rival.standing}. {found or f'No clear difference from {pick}.'}"


def _could_turn(rival: Rival) -> list[Difference]:
    """The leads that would change its standing if they were real."""
    rank = rival.deciding_rank
    if rival.standing == "better":
        return []
    return [each for each in rival.unsettled if rank is None or each.measure.rank <= rank]


def _figures(differences: Sequence[Difference]) -> str:
    return listed(
        (
            f"{m.label} ({m.worded(rival)} against {m.worded(pick)})"
            for m, rival, pick in differences
        ),
        most=20,
    )
