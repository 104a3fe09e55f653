"""The matrix of safeguards in words: its findings, what each cell says, and how to read it."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

from chaoslab_reports.analysis import safeguards as analysis
from chaoslab_reports.analysis.labels import transport_label
from chaoslab_reports.analysis.safeguards import (
    Need,
    SafeguardEffect,
    SafeguardMatrix,
    Sample,
    Setup,
)
from chaoslab_reports.analysis.stacks import ran_on
from chaoslab_reports.analysis.strategy_result import Tally
from chaoslab_reports.render.document import Tone
from chaoslab_reports.stats.confidence import bound, ratio_reach
from chaoslab_reports.wording import (
    NOT_APPLICABLE,
    between,
    count_range,
    counted,
    listed,
    number,
    percent,
)

LEFT_OUT = "Where a safeguard made no difference on any transport, it has no row under that fault."
SUMMARY_KEY = (
    "needed: harm without it and none with it, under that many faults. A safeguard has several "
    "rows only where protocols or stacks differ in needing it. does not apply: the switch "
    "cannot act there, which is no sign that the app is safe."
)
COST_HEADINGS = {
    "requests": "Requests",
    "connections": "Connections",
    "bytes": "Traffic, kB",
    "radio_joules": "Radio energy, J (a model)",
}

_NOUNS = {"key": "the idempotency key", "watchdog": "the watchdog"}
_GOES_ALONG = (
    "Without the watchdog, the app has no fresh_connection either. Where that is needed too, it "
    "may be the cause of the harm."
)
_UNCLEAR: tuple[Need, ...] = ("perhaps", "harm_anyway", "inconclusive")


@dataclass(frozen=True)
class CellText:
    """What one cell says, in the terminal, the chart, the page and the Markdown alike."""

    tone: Tone
    text: str
    samples: Sequence[Sample] = ()  # behind it


Entry = TypeVar("Entry")
Answer = TypeVar("Answer", bound=Hashable)
CellRows = dict[str, list[CellText]]  # by heading, with a cell for each transport


def headline(matrix: SafeguardMatrix) -> str:
    """Who needs what, and where."""
    needs = defaultdict[tuple[str, tuple[str, ...]], list[str]](list)
    for name in matrix.safeguards:
        takers = {
            setup: tuple(t for t in matrix.transports if matrix.where(name, t, setup, "needed"))
            for setup in matrix.setups
        }
        for who, setups in _alike(takers).items():
            if who:
                needs[place(matrix, setups), who].append(_NOUNS.get(name, name))
    clauses = []
    for where, who in sorted(needs, key=lambda key: (bool(key[0]), -len(key[1]))):
        every = len(who) == len(matrix.transports) > 2
        names = listed(map(transport_label, who))
        subject = f"on {where}, " * bool(where) + ("every transport" if every else names)
        clauses.append(
            f"{subject} need{'s' * (every or len(who) == 1)} {listed(needs[where, who])}"
        )
    found = "; ".join(clauses) or "no safeguard was shown to be needed"
    scope = f"{'So far, across' if matrix.unfinished else 'Across'}"
    return f"{scope} {counted(len(matrix.faults), 'fault')}, {found}"


def place(matrix: SafeguardMatrix, setups: Collection[Setup]) -> str:
    """Some setups in the fewest words, such as "HTTP/2" or "firefox over HTTP/2". All are ""."""
    left, names = set(setups), []
    if left == set(matrix.setups):
        return ""
    groups = defaultdict[str, set[Setup]](set)
    for words in ("{stack}", "HTTP/{protocol}", "{stack} over HTTP/{protocol}"):
        for setup in matrix.setups:
            groups[words.format_map(setup._asdict())].add(setup)
    for name, group in groups.items():
        if len(left) > 2 and group == set(matrix.setups) - left:
            return f"all but {name}"
    for name, group in groups.items():
        if group <= set(setups) and group & left:
            names.append(name)
            left -= group
    return listed(names)


def all_on(matrix: SafeguardMatrix) -> str:
    """What went wrong with every safeguard on."""
    sound = [sample for sample in matrix.all_on if sample.is_sound]
    tally = Tally(operation for sample in sound for operation in sample.operations)
    wrong = [
        f"{trial.transport} in {trial.situation or sample.run.start.scenario}"
        f"{_on(matrix, [sample.setup])} ({_harms([sample])})"
        for sample in sound
        if (trial := sample.run.start.trial) and sample.harms
    ]
    text = f"{tally.harmed:,} of {counted(tally.size, 'operation')} went wrong"
    text += f": {listed(wrong)}." if wrong else "."
    if left_out := {id(sample.run) for sample in matrix.all_on if not sample.is_sound}:
        text += f" That leaves out {counted(len(left_out), 'inconclusive run')}."
    return text


def finding(matrix: SafeguardMatrix, safeguard: str) -> str:
    """Where one safeguard is needed, or else what it changes."""
    cells = [
        (transport, fault, setup, effect)
        for transport in matrix.transports
        for setup in matrix.setups
        for fault, effect in matrix.across_faults(safeguard, transport, setup).items()
    ]
    if not cells:
        return f"Does not apply to {listed(matrix.transports)} in these runs."

    def places(*needs: Need) -> dict[tuple[str, str], str]:
        """By transport and fault, the setups on which the effect was one of `needs`."""
        found = defaultdict[tuple[str, str], list[Setup]](list)
        for transport, fault, setup, _ in (cell for cell in cells if cell[3].need in needs):
            found[transport, fault].append(setup)
        return {key: _on(matrix, setups) for key, setups in found.items()}

    sentences = []
    for where, pairs in sorted(_alike(places("needed")).items()):
        faults = {t: tuple(fault for other, fault in pairs if other == t) for t, _ in pairs}
        needs = (f"by {listed(who)} in {listed(of, 30)}" for of, who in _alike(faults).items())
        sentences.append(f"Needed{where} {'; '.join(needs)}.")
    if sentences:
        harm = Counter[str]()
        for sample in (e.sample for *_, e in cells if e.need == "needed" and e.sample):
            harm.update(sample.harms)
        counts = listed(f"{count:,} {kind}" for kind, count in harm.most_common())
        sentences.append(f"Operations there without it: {counts}.")
    else:
        sentences.append("Not shown to be needed while the others are on.")
        shifts = [(shift, t, fault, setup) for t, fault, setup, e in cells for shift in e.shifts]
        # The largest change of each quantity in each direction, so that a price is not hidden.
        largest = {
            _way(shift): f"{_shift(shift)} ({transport}, {fault}{_on(matrix, [setup])})"
            for shift, transport, fault, setup in sorted(shifts, key=lambda s: abs(s[0].amount))
        }
        if most := listed(largest[key] for key in sorted(largest)):
            sentences.append(f"The largest changes without it: {most}.")
    leads = {("helps",): "It lessens harm that it does not end", _UNCLEAR: "The runs cannot tell"}
    for among, lead in leads.items():
        if found := [f"{t} in {fault}{where}" for (t, fault), where in places(*among).items()]:
            sentences.append(f"{lead} for {listed(found, 4)}.")
    if safeguard == "watchdog" and "fresh_connection" in matrix.safeguards:
        sentences.append(_GOES_ALONG)
    if unable := set(matrix.setups) - {setup for _, _, setup, _ in cells}:
        sentences.append(f"It cannot act on {place(matrix, unable)}.")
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


def cost_rows(matrix: SafeguardMatrix) -> dict[str, tuple[str, str]]:
    """Each transport on each protocol, by the name of its row."""
    return {
        transport + f", HTTP/{protocol}" * (len(matrix.protocols) > 1): (transport, protocol)
        for transport in matrix.transports
        for protocol in matrix.protocols
    }


def summary_rows(matrix: SafeguardMatrix) -> CellRows:
    """Each safeguard over all the faults. It has several rows only where setups answer apart."""

    def answer(name: str, transport: str, setup: Setup) -> Tone:
        tone = _summary(matrix, name, transport, [setup]).tone
        return "muted" if tone == "costly" else tone  # what it only saves is not worth a row

    rows = {}
    for name in matrix.safeguards:
        answers = {
            setup: tuple(answer(name, transport, setup) for transport in matrix.transports)
            for setup in matrix.setups
        }
        for setups in _alike(answers).values():
            cells = [_summary(matrix, name, transport, setups) for transport in matrix.transports]
            rows[name + _on(matrix, setups)] = cells
    return rows


def fault_rows(
    matrix: SafeguardMatrix, fault: analysis.FaultTrials, *, every: bool = False
) -> CellRows:
    """One fault's cells, by the safeguard that is off. Setups that answer alike share a row.

    With `every`, each has its own time with all on, and rows with no difference are kept.
    """

    def joined(
        name: str,
        of: Mapping[Setup, list[Entry]],
        answer: Callable[[Setup, Entry], Hashable],
        cell: Callable[[list[Entry]], CellText],
    ) -> CellRows:
        answers = {setup: tuple(answer(setup, each) for each in row) for setup, row in of.items()}
        return {
            name + _on(matrix, setups) * (len(setups) < len(fault.all_on)): [
                cell([of[setup][column] for setup in setups])
                for column in range(len(matrix.transports))
            ]
            for setups in _alike(answers).values()
        }

    def standing(setup: Setup, sample: Sample | None) -> Hashable:
        return setup if every else sample and (sample.is_sound, bool(sample.harms))

    rows = joined("(all on)", fault.all_on, standing, _with_all)
    for name, of in fault.effects.items():
        news = {
            setup: row
            for setup, row in of.items()
            if every or any(effect.need not in ("same", "unused") for effect in row)
        }
        rows |= joined(name, news, lambda _, each: (each.need, not each.sample), _without)
    return rows


def legend(matrix: SafeguardMatrix) -> list[str]:
    rare: dict[Need, str] = {
        "perhaps": "perhaps: too few were harmed without it to rule out chance.",
        "helps": "helps: there was harm with it too, but clearly less.",
        "harm_anyway": "unclear: there was harm with every safeguard on, and not clearly less.",
        "inconclusive": "inconclusive: a run missed its fault, or ended too soon to tell.",
    }
    return [
        "ok: nobody was harmed. The time is the mean from tap to result, in the foreground, with "
        "its 95% interval. A range is over the protocols and stacks that share the row.",
        f"needed: harm without it and none with it, in operations out of {_size(matrix)}. "
        "Duplicated: the job ran twice or more. Missed: its end was not shown in time. Wrong: the "
        "app said that it failed, and it did not. Refused: no job, and the app said so.",
        "+ and -: no harm, but a clear change without it in the time, requests (req) or traffic "
        "of an operation.",
        f"no difference: no harm, and no clear change of {analysis.LEAST_S:g} s or of "
        f"{percent(analysis.LEAST_SHARE)} of the load, at this sample size.",
        "does not apply: the switch cannot act with that transport, stack, protocol or fault. That "
        "is no sign that the app is safe there.",
        *[_GOES_ALONG] * ("fresh_connection" in matrix.safeguards),
        *(text for need, text in rare.items() if need in matrix.needs),
    ]


def limits(matrix: SafeguardMatrix) -> str:
    """What the matrix cannot say."""
    fewest, devices = analysis.FEWEST, matrix.devices
    least = min((len(each.operations) for each in matrix.all_on), default=1) or 1
    each = " of each stack, on each protocol" * (len(matrix.setups) > 1)
    blind = f"With fewer than {fewest} devices, no change in time or load can show, however large. "
    return blind * (devices < fewest) + (
        f"Each cell has {counted(least, 'operation')}{each}, so one with no harm could hide a rate "
        f"of {bound(0, least)} (95% bound). Faults are forced and timed to bite: the counts say "
        "what happens if, and not how often. Safeguards go off one at a time, so two that cover "
        "for each other both look unneeded. The server tells a late subscriber the end and has no "
        "capacity limit, and only the end has to arrive. That asks little of resume, reconcile and "
        "backoff."
    )


def provenance(matrix: SafeguardMatrix) -> str:
    runs = counted(len(matrix.runs), "run")
    measured = f"Measured by chaoslab in {runs} on the sim engine, seed {matrix.seed}."
    return f"{measured} {ran_on(matrix.starts)}"


def _alike(answers: Mapping[Entry, Answer]) -> dict[Answer, list[Entry]]:
    """Those that give each answer."""
    groups = defaultdict[Answer, list[Entry]](list)
    for entry, answer in answers.items():
        groups[answer].append(entry)
    return groups


def _on(matrix: SafeguardMatrix, setups: Collection[Setup]) -> str:
    return f" on {where}" if (where := place(matrix, setups)) else ""


def _size(matrix: SafeguardMatrix) -> str:
    sizes = count_range([len(each.operations) for each in matrix.all_on] or [matrix.devices])
    return sizes + " for each stack" * any(setup.kind for setup in matrix.setups)


def _harms(samples: Sequence[Sample]) -> str:
    each = [sample.harms for sample in samples]
    names = dict.fromkeys(name for harms in each for name in harms)
    return ", ".join(f"{count_range([of.get(name, 0) for of in each])} {name}" for name in names)


def _way(shift: analysis.Shift) -> tuple[bool, str]:
    return shift.amount < 0, shift.quantity


def _shift(*alike: analysis.Shift) -> str:
    """Changes of one quantity in one direction."""
    first = alike[0]
    scale, unit = {"time": (1, "s"), "requests": (1, "req"), "bytes": (1000, "kB")}[first.quantity]
    sizes = between([*map(number, sorted(abs(shift.amount) / scale for shift in alike))])
    return f"{'+' if first.amount > 0 else '-'}{sizes} {unit}"


def _with_all(found: Sequence[Sample | None]) -> CellText:
    samples = [*filter(None, found)]
    if not samples or not samples[0].is_sound:
        return CellText("unclear", "inconclusive" if samples else "not run", samples)
    if harms := _harms(samples):
        return CellText("unclear", f"went wrong: {harms}", samples)
    waits = [[operation.wait_s for operation in sample.operations] for sample in samples]
    means = between([f"{mean:.0f}" for mean in sorted(map(fmean, waits))])
    # Without its interval, a few unlucky devices on a lossy link would seem to rank the transports.
    reach = max(ratio_reach([(wait, 1) for wait in each]) for each in waits)
    margin = f"\N{PLUS-MINUS SIGN}{math.ceil(reach)}" if math.isfinite(reach) else ""
    return CellText("good", f"ok, {means}{margin} s", samples)


def _without(effects: Sequence[SafeguardEffect]) -> CellText:
    need, samples = effects[0].need, [effect.sample for effect in effects if effect.sample]
    if not samples:
        return CellText("plain", "does not apply") if need == "unused" else _with_all([])
    if need in ("saves", "costs", "same"):
        ways = defaultdict[tuple[bool, str], list[analysis.Shift]](list)
        for shift in (shift for effect in effects for shift in effect.shifts):
            ways[_way(shift)].append(shift)
        told = (
            _shift(*alike) if len(alike) == len(effects) else f"up to {_shift(_largest(alike))}"
            for alike in ways.values()
        )
        text = ", ".join(told) or "no difference"
        return CellText("costly" if need == "saves" else "muted", text, samples)
    harms = _harms(samples) or "no harm"
    text = {"inconclusive": need, "harm_anyway": f"unclear: {harms}"}.get(need, f"{need}: {harms}")
    return CellText("unclear" if need in _UNCLEAR else "bad", text, samples)


def _largest(shifts: Iterable[analysis.Shift]) -> analysis.Shift:
    return max(shifts, key=lambda shift: abs(shift.amount))


def _summary(
    matrix: SafeguardMatrix, safeguard: str, transport: str, setups: Sequence[Setup]
) -> CellText:
    def counts(*needs: Need) -> list[int]:
        return [len(matrix.where(safeguard, transport, setup, *needs)) for setup in setups]

    effects = [e for s in setups for e in matrix.across_faults(safeguard, transport, s).values()]
    if not effects:
        return CellText("plain", "does not apply")
    for need in ("needed", "helps"):
        if any(faults := counts(need)):
            return CellText("bad", f"{need} in {count_range(faults)} of {len(matrix.faults)}")
    if all(effect.need in _UNCLEAR for effect in effects):
        return CellText("unclear", "unclear")
    shifts = [shift for effect in effects for shift in effect.shifts]
    saved = sorted({shift.quantity for shift in shifts if shift.amount > 0}, reverse=True)
    spent = sorted({shift.quantity for shift in shifts if shift.amount < 0}, reverse=True)
    told = [f"{verb} {listed(what)}" for verb, what in (("saves", saved), ("costs", spent)) if what]
    unclear = counts(*_UNCLEAR)
    text = (", ".join(told) or "no difference") + f"; {count_range(unclear)} unclear" * any(unclear)
    return CellText("costly" if saved else "muted", text)
