"""The report of `verify`: what breaks, the proof, the fix, and what could not be tried."""

import json
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatch

from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.analysis.verification import HUNT, ScenarioResult, Trial, Verified
from chaoslab_reports.render import document as doc
from chaoslab_reports.render.reports.own_code import own_code_sections
from chaoslab_reports.render.sentences import findings as of_runs
from chaoslab_reports.render.sentences import timeline
from chaoslab_reports.render.sentences import verification as words
from chaoslab_reports.render.sentences.verification import Finding
from chaoslab_reports.wording import between, counted, listed, seconds

_TONES: dict[str, doc.Tone] = {
    "pass": "good",
    "warn": "costly",
    "fail": "bad",
    "unknown": "unclear",
    "inconclusive": "unclear",
}
_SAID = {"failed": "jobs failed", "overdue": "jobs hung", "wrong": "shown wrongly"}
# The harms that open every report, in its order, each with the probes that guard against it.
_GUARDS = {
    "duplicated": ("key-replay", "key-concurrent", "key-a*", "work-once"),
    "missed": ("status-terminal", "status-cache", "*-late", "*-resume", "*-shared"),
    "storming": (),
}


def verification_document(
    found: Verified, probes: Sequence[Finding], scenarios: Sequence[Finding], folder: str
) -> doc.Document:
    """`folder` is how a command names the results."""
    banner, grid = words.banner(found), _grid(found.scenarios)
    answer = list(_answer(found, [*scenarios, *probes], folder))
    links = [doc.Phrase("See why.", link=answer[0].anchor)] * (found.verdict != "pass")
    return doc.Document(
        title=f"chaoslab verify {found.record.target}",
        banner=replace(banner, links=links),
        headline=words.headline(found),
        measures=list(_measures(found)),
        overview=[grid],
        answer=answer,
        evidence=[
            doc.off_page([grid]),
            doc.Only(["terminal"], [_probes_in_brief(probes)]),
            doc.Only(doc.OFF_TERMINAL, [doc.folded("probes", "Every probe", _in_full(probes))]),
            doc.on_page([doc.folded("how", "Every scenario", _method(found), _in_full(scenarios))]),
        ],
    )


def _measures(found: Verified) -> Iterator[doc.Measure]:
    """The measures of any run's report, told by scenario and with the probes that bear on them."""
    usual = list(of_runs.measures(ResultMatrix(found.runs)))
    judged = sum(len(run.operations) for run in found.runs if run.verdict != "inconclusive")
    unclear = listed(each.id for each in found.scenarios if each.verdict == "inconclusive")
    for (harm, guards), measure in zip(_GUARDS.items(), usual, strict=False):
        lines = _harm_lines(found, [harm])
        broken = (p.id for p in found.probes if p.verdict == "fail")
        if named := listed(name for name in broken if any(fnmatch(name, g) for g in guards)):
            lines.append(("At risk, since probes failed: ", doc.Phrase(named, "bad")))
        if lines:
            yield replace(measure, tone="bad", found=lines)
        elif harm == "storming":
            said = "Not tested here, since apps cause them"
            yield replace(measure, tone="muted", found=[said])
        else:
            lines = [f"None in {counted(judged, 'operation')}"] * bool(judged)
            lines += [f"Unclear in {unclear if judged else 'every scenario'}"] * bool(unclear)
            yield replace(measure, tone="muted" if unclear else "good", found=lines)
    if others := [harm for harm in words.harms_in(found.runs) if harm not in _GUARDS]:
        yield doc.Measure("Other harm", words.meaning_of(others), "bad", _harm_lines(found, others))


def _harm_lines(found: Verified, harms: Sequence[str]) -> list[doc.Line]:
    lines: list[doc.Line] = []
    for harm in harms:
        hit = [each for each in found.scenarios if words.harms_in(each.runs)[harm]]
        runs = [run for each in hit for run in each.runs]
        if where := listed(each.id + " (accepted)" * each.accepted for each in hit):
            count = f"{words.harms_in(runs)[harm]} of {sum(len(run.operations) for run in runs)}"
            lines.append((f"{count} {_SAID.get(harm, harm)} in ", doc.Phrase(where, "bad")))
    return lines


def _grid(scenarios: Sequence[ScenarioResult]) -> doc.Table:
    protocols = list(dict.fromkeys(trial.http for each in scenarios for trial in each.trials))
    rows = []
    for scenario in scenarios:
        cells = {trial.http: _cell(trial, scenario.accepted) for trial in scenario.trials}
        absent = doc.Cell("not tried", "muted")
        if scenario.id == HUNT:  # whose schedules draw their own protocols
            absent = doc.Cell("", "muted")
            cells = cells if scenario.verdict == "fail" else {protocols[0]: _hunt_cell(scenario)}
        rows.append([doc.Cell(scenario.id), *(cells.get(http, absent) for http in protocols)])
    columns = [doc.Column(name) for name in ("Scenario", *(f"HTTP/{http}" for http in protocols))]
    return doc.Table(columns, rows, filled=True)


def _hunt_cell(scenario: ScenarioResult) -> doc.Cell:
    if scenario.hunt is None:
        return doc.Cell("not played", "unclear")
    if scenario.verdict == "pass":
        return doc.Cell(f"pass: {counted(scenario.hunt.survived, 'schedule')}", "good")
    accepted = scenario.accepted
    return doc.Cell("accepted: " * accepted + "inconclusive", "costly" if accepted else "unclear")


def _cell(trial: Trial, accepted: bool) -> doc.Cell:
    if trial.run is None:
        return doc.Cell("not played", "unclear")
    if trial.verdict == "pass":
        return doc.Cell("pass", "good")
    harms = words.harms_in([trial.run])
    what = listed(_SAID.get(harm, harm) for harm in harms) or "inconclusive"
    if accepted:
        return doc.Cell(f"accepted: {what}", "costly")
    return doc.Cell("FAIL: " * (trial.verdict == "fail") + what, _TONES[trial.verdict])


def _answer(found: Verified, findings: Sequence[Finding], folder: str) -> Iterator[doc.Section]:
    counting = [each for each in findings if not each.accepted]
    if failed := [each for each in counting if each.verdict == "fail"]:
        told = [_told(each, folder) for each in _merged(failed)]
        yield doc.chapter("breaks", "What breaks", *told, *_how_to_accept(found, failed))
    if undecided := [each for each in counting if each.is_open]:
        told = [_told(each, folder) for each in _merged(undecided)]
        yield doc.chapter("unclear", "What could not be judged", *told)
    yield from own_code_sections(found.runs, found.record.exceptions)
    if warnings := [each for each in counting if each.verdict == "warn"]:
        yield doc.chapter("warnings", "Warnings", _in_full(warnings))
    if accepted := [each for each in findings if each.accepted]:
        yield doc.chapter("accepted", "Accepted", _in_full(accepted))
    reasons = defaultdict[str, list[str]](list)
    for name, reason in words.not_tried(found).items():
        reasons[reason].append(name)
    items = [
        (doc.Phrase(_in_short(names), strong=True), *_coded(f": {r}"))
        for r, names in reasons.items()
    ]
    yield doc.chapter("untried", "What could not be tried", doc.Bullets(items))


def _in_short(names: Sequence[str]) -> str:
    """A list of names, in which many of one family are that family."""
    families = Counter(name.partition("-")[0] for name in names)
    family_of = {name: name.partition("-")[0] for name in names}
    short = (f"{first}-*" if families[first] > 5 else name for name, first in family_of.items())
    return listed(dict.fromkeys(short), 20)


def _merged(findings: Sequence[Finding]) -> Iterator[Finding]:
    """Tells as one the scenarios that have one fix, and whatever else has one explanation."""
    alike = defaultdict[object, list[Finding]](list)
    for each in findings:
        likeness = each.fix if each.example else (each.proof or each.summary, each.fix)
        alike[likeness, each.id == HUNT].append(each)
    for group in alike.values():
        summaries = "\n".join(dict.fromkeys(each.summary for each in group))
        yield replace(group[0], id=listed((each.id for each in group), 20), summary=summaries)


def _coded(text: str) -> tuple[doc.Phrase, ...]:
    """The text, with its `names` set as code on the page."""
    phrases: list[doc.Phrase] = []
    for index, part in enumerate(re.split(r"`([^`]+)`", text)):
        if index % 2:
            phrases.append(doc.Phrase(part, code=True, media=["page"]))
            phrases.append(doc.Phrase(f"`{part}`", media=doc.OFF_PAGE))
        else:
            phrases.append(doc.Phrase(part))
    return tuple(phrases)


def _told(finding: Finding, folder: str) -> doc.Section:
    blocks: list[doc.Block] = [doc.Paragraph(_coded(line)) for line in finding.summary.splitlines()]
    if example := finding.example:
        blocks.append(
            doc.Paragraph((doc.Phrase("Proof: ", strong=True), *_coded(finding.proof[0])))
        )
        events = [
            [
                doc.Phrase(text, "bad" if entry.bad else "plain")
                for text in (f"{entry.at:.2f} s", *timeline.describe(example, entry))
            ]
            for entry in example.entries
        ]
        blocks.append(doc.on_page([doc.Details("Step by step", [doc.EventList(events)])]))
        command = ["chaoslab", "explain", folder, example.operation.id]
        blocks.append(
            doc.ShellCommand(shlex.join([*command, "--scenario", example.start.scenario]))
        )
    elif finding.proof:
        blocks.append(doc.Bullets(finding.proof, verbatim=not finding.is_open))
    if finding.id == HUNT and finding.replay:
        blocks += [doc.Paragraph("This file replays it:"), doc.ShellCommand(finding.replay)]
    if finding.fix:
        blocks.append(doc.Paragraph((doc.Phrase("Fix: ", strong=True), *_coded(finding.fix))))
    title = f"{'FAIL' if finding.verdict == 'fail' else finding.verdict} {finding.id}"
    return doc.Section(title, blocks, tone=_TONES[finding.verdict])


def _how_to_accept(found: Verified, failed: Sequence[Finding]) -> list[doc.Block]:
    kept = [name for name in found.record.accept if name not in found.accepted_but_passing]
    blocked = [each.id for each in found.probes if not (each.tried or each.accepted)]
    names = json.dumps([*kept, *(each.id for each in failed), *blocked])
    about = doc.Paragraph(
        "To live with these for now, put this under [check] in the file:", "muted"
    )
    return [about, doc.ShellCommand(f"accept = {names}")]


def _in_full(findings: Sequence[Finding]) -> doc.Definitions:
    def said(each: Finding) -> list[doc.Line]:
        tone: doc.Tone = "bad" if each.verdict == "fail" else "plain"
        verdict = doc.Phrase(each.verdict + ", accepted" * each.accepted, tone, strong=True)
        return [(verdict, *_coded(f": {each.summary}")), *[_coded(each.fix)] * bool(each.fix)]

    return doc.Definitions([(each.id, said(each)) for each in findings])


def _probes_in_brief(probes: Sequence[Finding]) -> doc.Block:
    groups = defaultdict[str, list[str]](list)
    for each in probes:
        groups["accepted" if each.accepted else each.verdict].append(each.id)
    entries = [(verdict, ", ".join(names)) for verdict, names in groups.items()]
    return doc.Section("Probes", [doc.Definitions(entries)])


def _method(found: Verified) -> doc.Paragraph:
    if not (runs := [run for each in found.scenarios if each.id != HUNT for run in each.runs]):
        return doc.Paragraph("None was played.")
    start = runs[0].start
    patience = between([f"{each:g}" for each in sorted({run.start.patience for run in runs})])
    return doc.Paragraph(
        f"Faults were timed from a job that took {seconds(found.record.job_s)}. Each run had "
        f"{counted(len(start.devices), 'mobile app')}, with every safeguard and short timers. A "
        f"result was missed if it was not shown {patience} s after both the job and the faults "
        f"were over. {of_runs.FORCED}"
    )
