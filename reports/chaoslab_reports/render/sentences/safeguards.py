"""The matrix of safeguards in words: its findings, what each cell says, and how to read it."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

from chaoslab_reports.analysis import safeguards as analysis
from chaoslab_reports.analysis.safeguards import SAFEGUARDS, Need, SafeguardMatrix
from chaoslab_reports.analysis.strategy_result import Tally
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render.document import Tone
from chaoslab_reports.stats.confidence import bound, ratio_reach
from chaoslab_reports.wording import NOT_APPLICABLE, counted, listed, number, percent

LEFT_OUT = "A safeguard that made no difference on any transport has no row under that fault."
COST_HEADINGS = {
    "requests": "Requests",
    "connections": "Connections",
    "bytes": "Traffic, kB",
    "radio_joules": "Radio energy, J (a model)",
}

_NOUNS = {"key": "the idempotency key", "watchdog": "the watchdog"}
_UNCLEAR: tuple[Need, ...] = ("perhaps", "harm_anyway", "inconclusive")


@dataclass(frozen=True)
class CellText:
    """What one cell says, in the terminal, the chart, the page and the Markdown alike."""

    tone: Tone
    text: str
    run: Run | None = None


CellRows = dict[str, list[CellText]]  # by heading, with a cell for each transport


def headline(matrix: SafeguardMatrix) -> str:
    """Who needs what. It is also the title of the safeguards chart."""
    needs = defaultdict[tuple[str, ...], list[str]](list)
    for name in SAFEGUARDS:
        if takers := tuple(t for t in matrix.transports if matrix.where(name, t, "needed")):
            needs[takers].append(_NOUNS.get(name, name))
    clauses = []
    for takers in sorted(needs, key=len, reverse=True):
        every = len(takers) == len(matrix.transports) > 2
        who = "every transport" if every else listed(takers)
        clauses.append(f"{who} need{'s' * (every or len(takers) == 1)} {listed(needs[takers])}")
    found = "; ".join(clauses) or "no safeguard was shown to be needed"
    scope = f"{'So far, across' if matrix.unfinished else 'Across'}"
    return f"{scope} {counted(len(matrix.faults), 'fault')}, {found}"


def all_on(matrix: SafeguardMatrix) -> str:
    """What went wrong with every safeguard on."""
    sound = [run for run in matrix.all_on if analysis.is_sound(run)]
    tally = Tally(operation for run in sound for operation in run.operations)
    wrong = [
        f"{run.start.trial.transport} in {run.start.scenario} ({harms})"
        for run in sound
        if run.start.trial and (harms := _harms(run))
    ]
    text = f"{tally.harmed:,} of {counted(tally.size, 'operation')} went wrong"
    text += f": {listed(wrong)}." if wrong else "."
    if left_out := len(matrix.all_on) - len(sound):
        text += f" That leaves out {counted(left_out, 'inconclusive run')}."
    return text


def finding(matrix: SafeguardMatrix, safeguard: str) -> str:
    """Where one safeguard is needed, or else what it changes."""
    transports = [each for each in matrix.transports if matrix.applies(safeguard, each)]
    if not transports:
        return f"Does not apply to {listed(matrix.transports)}."
    cells = [(t, *cell) for t in transports for cell in matrix.across_faults(safeguard, t).items()]
    takers = defaultdict[tuple[str, ...], list[str]](list)
    for transport in transports:
        if faults := matrix.where(safeguard, transport, "needed"):
            takers[tuple(faults)].append(transport)
    if takers:
        harm = Counter[str]()
        for run in (e.run for _, _, e in cells if e.need == "needed" and e.run):
            harm.update(Tally(run.operations).harms)
        needs = (f"by {listed(who)} in {listed(faults, 20)}" for faults, who in takers.items())
        counts = listed(f"{count:,} {kind}" for kind, count in harm.most_common())
        sentences = [f"Needed {'; '.join(needs)}.", f"Operations there without it: {counts}."]
    else:
        sentences = ["Not shown to be needed while the others are on."]
        shifts = [(shift, t, fault) for t, fault, effect in cells for shift in effect.shifts]
        # The largest change of each quantity in each direction, so that a price is not hidden.
        largest = {
            (shift.amount < 0, shift.quantity): f"{_shift(shift)} ({transport}, {fault})"
            for shift, transport, fault in sorted(shifts, key=lambda each: abs(each[0].amount))
        }
        if most := listed(largest[key] for key in sorted(largest)):
            sentences.append(f"The largest changes without it: {most}.")
    leads = {("helps",): "It lessens harm that it does not end", _UNCLEAR: "The runs cannot tell"}
    for among, lead in leads.items():
        if places := [f"{t} in {fault}" for t, fault, effect in cells if effect.need in among]:
            sentences.append(f"{lead} for {listed(places, 4)}.")
    return " ".join(sentences)


def cost_caption(matrix: SafeguardMatrix) -> str:
    return (
        "Per operation, with every safeguard on: calm, then the mean over "
        f"{counted(len(matrix.costed), 'fault')}. Each job takes {analysis.JOB_S[0]} s to "
        f"{analysis.JOB_S[1]} s, with {analysis.PROGRESS_EVENTS} progress events, and none fails. "
        "Energy is a model of an LTE radio: no phone was measured. Costs run on after the result, "
        "while idle and dead connections close. A sync app shows no progress."
    )


def cost(metric: str, value: float | None) -> str:
    """A cost in the unit of its heading."""
    return NOT_APPLICABLE if value is None else f"{value / (1000 if metric == 'bytes' else 1):,.1f}"


def summary_rows(matrix: SafeguardMatrix) -> CellRows:
    """Each safeguard over all the faults."""
    return {name: [_summary(matrix, name, t) for t in matrix.transports] for name in SAFEGUARDS}


def fault_rows(fault: analysis.FaultTrials, *, every: bool = False, no: str = "no ") -> CellRows:
    """One fault's cells. Without `every`, a safeguard that made no difference is left out."""
    names = (name for name in fault.effects if every or fault.matters(name))
    rows = {no + name: [*map(_without, fault.effects[name])] for name in names}
    return {"all on" if no else "(all on)": [*map(_with_all, fault.all_on)], **rows}


def legend(matrix: SafeguardMatrix) -> list[str]:
    rare: dict[Need, str] = {
        "perhaps": "perhaps: too few were harmed without it to rule out chance.",
        "helps": "helps: there was harm with it too, but clearly less.",
        "harm_anyway": "unclear: there was harm with every safeguard on, and not clearly less.",
        "inconclusive": "inconclusive: a run missed its fault, or ended too soon to tell.",
    }
    return [
        "ok: nobody was harmed. The time is the mean from tap to result, in the foreground, with "
        "its 95% interval.",
        f"needed: harm without it and none with it, in operations out of {matrix.devices:,}. "
        "Duplicated: the job ran twice or more. Missed: its end was not shown in time. Wrong: the "
        "app said that it failed, and it did not. Refused: no job, and the app said so.",
        "+ and -: no harm, but a clear change without it in the time, requests (req) or traffic "
        "of an operation.",
        f"no difference: no harm, and no clear change of {analysis.LEAST_S:g} s or of "
        f"{percent(analysis.LEAST_SHARE)} of the load, at this sample size.",
        "does not apply: that transport's client never reads the switch.",
        *(text for need, text in rare.items() if need in matrix.needs),
    ]


def limits(matrix: SafeguardMatrix) -> str:
    """What the matrix cannot say."""
    fewest, devices = analysis.FEWEST, matrix.devices
    blind = f"With fewer than {fewest} devices, no change in time or load can show, however large. "
    return blind * (devices < fewest) + (
        f"Each cell has {counted(devices, 'operation')}, so one with no harm could hide a rate of "
        f"{bound(0, devices)} (95% bound). Faults are forced and timed to bite: the counts say "
        "what happens if, and not how often. Safeguards go off one at a time, so two that cover "
        "for each other both look unneeded. The server tells a late subscriber the end and has no "
        "capacity limit, and only the end has to arrive. That asks little of resume, reconcile and "
        "backoff."
    )


def provenance(matrix: SafeguardMatrix) -> str:
    runs = counted(len(matrix.runs), "run")
    return f"Measured by chaoslab in {runs} on the sim engine, seed {matrix.seed}."


def _harms(run: Run) -> str:
    return ", ".join(f"{count:,} {harm}" for harm, count in Tally(run.operations).harms.items())


def _shift(shift: analysis.Shift) -> str:
    scale, unit = {"time": (1, "s"), "requests": (1, "req"), "bytes": (1000, "kB")}[shift.quantity]
    return f"{'+' if shift.amount > 0 else '-'}{number(abs(shift.amount) / scale)} {unit}"


def _with_all(run: Run | None) -> CellText:
    if run is None or not analysis.is_sound(run):
        return CellText("unclear", "inconclusive" if run else "not run", run)
    if harms := _harms(run):
        return CellText("unclear", f"went wrong: {harms}", run)
    waits = [operation.wait_s for operation in run.operations]
    # Without its interval, a few unlucky devices on a lossy link would seem to rank the transports.
    reach = ratio_reach([(wait, 1) for wait in waits])
    margin = f"\N{PLUS-MINUS SIGN}{math.ceil(reach)}" if math.isfinite(reach) else ""
    return CellText("good", f"ok, {fmean(waits):.0f}{margin} s", run)


def _without(effect: analysis.SafeguardEffect) -> CellText:
    need, run = effect.need, effect.run
    if run is None:
        return CellText("plain", "does not apply") if need == "unused" else _with_all(None)
    if need in ("saves", "costs", "same"):
        text = ", ".join(map(_shift, effect.shifts)) or "no difference"
        return CellText("costly" if need == "saves" else "muted", text, run)
    harms = _harms(run) or "no harm"
    text = {"inconclusive": need, "harm_anyway": f"unclear: {harms}"}.get(need, f"{need}: {harms}")
    return CellText("unclear" if need in _UNCLEAR else "bad", text, run)


def _summary(matrix: SafeguardMatrix, safeguard: str, transport: str) -> CellText:
    if not matrix.applies(safeguard, transport):
        return CellText("plain", "does not apply")
    for need in ("needed", "helps"):
        if faults := matrix.where(safeguard, transport, need):
            return CellText("bad", f"{need} in {len(faults)} of {len(matrix.faults)}")
    unclear = len(matrix.where(safeguard, transport, *_UNCLEAR))
    if unclear == len(matrix.faults):
        return CellText("unclear", "unclear")
    shifts = [s for e in matrix.across_faults(safeguard, transport).values() for s in e.shifts]
    saved = sorted({shift.quantity for shift in shifts if shift.amount > 0}, reverse=True)
    spent = sorted({shift.quantity for shift in shifts if shift.amount < 0}, reverse=True)
    told = [f"{verb} {listed(what)}" for verb, what in (("saves", saved), ("costs", spent)) if what]
    text = (", ".join(told) or "no difference") + f"; {unclear} unclear" * bool(unclear)
    return CellText("costly" if saved else "muted", text)
