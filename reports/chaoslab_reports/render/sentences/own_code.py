"""What the lab saw of a user's own code, in words: its output, and two runs that differed."""

from collections.abc import Iterator, Sequence

from chaoslab_reports.analysis.logs import LogLine, Printed
from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.tracebacks import LoggedException, merged
from chaoslab_reports.history.events import Diverged
from chaoslab_reports.render.escaping import printable
from chaoslab_reports.render.sentences.verdict import run_name
from chaoslab_reports.wording import counted

MOST_EXCEPTIONS = 5  # kinds, in one report
_PROBES = "the probes"
_LIKELY_CAUSES = (
    "Something in your code does not come from the seed. The usual causes are the order of a set "
    "of objects, id() or an object's address, a library that reads the clock or draws random "
    "numbers in C, and the machine's own state, such as its memory or CPU time."
)


def who_printed(printed: Printed) -> str:
    return "server" if printed.device is None else "device"


def printed_text(printed: Printed) -> str:
    """What follows `who_printed`."""
    logs = f"replica {printed.replica} logs" if printed.replica else "logs"
    if isinstance(printed, LogLine):
        return f"{logs}: {printed.text}"
    return f"{logs} an exception: {printed.error} ({printed.place})"


def own_code_lines(runs: Sequence[Run], in_probes: Sequence[LoggedException] = ()) -> list[str]:
    """All that there is to say of it, as plain text."""
    lines = []
    for each, where in list(exceptions_of(runs, in_probes))[:MOST_EXCEPTIONS]:
        lines += [where, *(f"  {line}" for line in each.lines)]
    return [printable(line) for line in (*lines, *divergence_of(runs))]


def exceptions_of(
    runs: Sequence[Run], in_probes: Sequence[LoggedException] = ()
) -> Iterator[tuple[LoggedException, str]]:
    """Each kind of exception that was logged, with a sentence on how often and where first."""
    sources = [(run_name(run.start), run.exceptions) for run in runs] + [(_PROBES, in_probes)]
    for each in merged(one for _, own in sources for one in own):
        first = next(name for name, own in sources if any(o.kind == each.kind for o in own))
        who = "The app" if each.device is None else "The client"
        times = "once," if each.times == 1 else f"{counted(each.times, 'time')}, first"
        when = "" if first == _PROBES else f" at {each.at:.3f} s"
        yield each, f"{who} logged this {times}{when} in {first}."


def divergence_of(runs: Sequence[Run]) -> list[str]:
    """Where two plays of one run part, and why they may. It is empty if none did."""
    parted = [(run, run.diverged) for run in runs if run.diverged]
    if not parted:
        return []
    run, diverged = min(parted, key=lambda pair: pair[1].other_verdict == pair[0].verdict)
    others = f", as did {counted(len(parted) - 1, 'other')}" * bool(parted[1:])
    lines = [f"{run_name(run.start)} went another way when it was run again{others}."]
    lines += divergence_lines(diverged)
    if diverged.other_verdict != run.verdict:
        verdicts = f"{run.verdict} and {diverged.other_verdict}"
        lines.insert(-1, f"Their verdicts were {verdicts}, and the worse counts.")
    return lines


def divergence_lines(diverged: Diverged) -> list[str]:
    return [
        f"Two runs of one seed first part at {diverged.at:.3f} s.",
        f"  one has:   {diverged.here}",
        f"  the other: {diverged.there}",
        _LIKELY_CAUSES,
    ]
