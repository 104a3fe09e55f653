"""The grid in sentences."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from chaoslab_reports.analysis.tally import Tally
from chaoslab_reports.safeguards.catalog import SAFEGUARDS
from chaoslab_reports.safeguards.costs import Costs, amount
from chaoslab_reports.safeguards.effect import is_sound
from chaoslab_reports.safeguards.grid import SafeguardGrid
from chaoslab_reports.safeguards.labels import harms
from chaoslab_reports.wording import counted, listed

_NOUNS = {"key": "the idempotency key", "watchdog": "the watchdog"}


def headline(grid: SafeguardGrid) -> str:
    by_takers: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for name in SAFEGUARDS:
        if takers := tuple(each for each in grid.transports if grid.where(name, each, "needed")):
            by_takers[takers].append(_NOUNS.get(name, name))
    clauses = [
        f"{_who(grid, takers, 'need')} {listed(by_takers[takers])}"
        for takers in sorted(by_takers, key=len, reverse=True)
    ]
    found = "; ".join(clauses) or "no safeguard was shown to be needed"
    scope = f"across {counted(len(grid.blocks), 'fault')}"
    return f"{'So far, ' if grid.unfinished else ''}{scope}, {found}".capitalize()


def findings(grid: SafeguardGrid) -> dict[str, str]:
    """Sentences, by what they are about."""
    return {"all on": _all_on(grid), **{name: _safeguard(grid, name) for name in SAFEGUARDS}}


def cost_headline(costs: Costs) -> str:
    clauses = []
    for metric, unit in (("requests", ""), ("radio_joules", " J")):
        calm = zip(costs.by_metric[metric], costs.transports, strict=True)
        known = sorted((cost.calm, name) for cost, name in calm if cost.calm is not None)
        if not known:
            return "No calm run gave a cost"
        # Those that read alike are named together, so that a tie gets no winner.
        ends = {
            text: listed(name for value, name in known if amount(value) == text)
            for text in (amount(known[0][0]), amount(known[-1][0]))
        }
        clauses.append(" to ".join(f"{text}{unit} ({who})" for text, who in ends.items()))
    requests, energy = clauses
    return (
        f"With no fault, requests per operation are {requests}; modelled radio energy is {energy}"
    )


def _who(grid: SafeguardGrid, names: Sequence[str], verb: str) -> str:
    if len(names) == len(grid.transports) > 2:
        return f"every transport {verb}s"
    return f"{listed(names)} {verb}{'s' * (len(names) == 1)}"


def _all_on(grid: SafeguardGrid) -> str:
    sound = [run for run in grid.all_on if is_sound(run)]
    tally = Tally(operation for run in sound for operation in run.operations)
    wrong = [
        f"{run.start.trial.transport} in {run.start.scenario} ({harms(run)})"
        for run in sound
        if run.start.trial and harms(run)
    ]
    text = f"{tally.harmed:,} of {counted(tally.size, 'operation')} went wrong"
    text += f": {listed(wrong)}." if wrong else "."
    if left_out := len(grid.all_on) - len(sound):
        text += f" That leaves out {counted(left_out, 'inconclusive run')}."
    return text


def _safeguard(grid: SafeguardGrid, name: str) -> str:
    transports = [each for each in grid.transports if grid.applies(name, each)]
    if not transports:
        return f"Does not apply to {listed(grid.transports)}."
    cells = [(each, *cell) for each in transports for cell in grid.across_faults(name, each)]
    by_faults: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for each in transports:
        if blocks := grid.where(name, each, "needed"):
            by_faults[tuple(block.name for block in blocks)].append(each)
    harm = Counter[str]()
    for _, _, effect in cells:
        if effect.answer == "needed" and effect.run:
            harm.update(Tally(effect.run.operations).harms)
    if by_faults:
        needs = (f"by {listed(who)} in {listed(faults, 20)}" for faults, who in by_faults.items())
        counts = listed(f"{count:,} {kind}" for kind, count in harm.most_common())
        sentences = [f"Needed {'; '.join(needs)}.", f"Operations there without it: {counts}."]
    else:
        sentences = ["Not shown to be needed while the others are on."]
        changes = [(d, each, block) for each, block, effect in cells for d in effect.differences]
        # The largest change of each measure in each direction, so that a price is not hidden.
        largest = {
            (d.change < 0, d.measure): f"{d} ({each}, {block.name})"
            for d, each, block in sorted(changes, key=lambda change: abs(change[0].change))
        }
        if largest:
            most = listed(largest[key] for key in sorted(largest))
            sentences.append(f"The largest changes without it: {most}.")
    for answers, lead in (
        (("helps",), "It lessens harm that it does not end"),
        (("perhaps", "harm anyway", "inconclusive"), "The runs cannot tell"),
    ):
        places = [f"{each} in {block.name}" for each, block, e in cells if e.answer in answers]
        if places:
            sentences.append(f"{lead} for {listed(places, 4)}.")
    return " ".join(sentences)
