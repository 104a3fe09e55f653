"""The Python API: runs scenarios, verifies targets, and gives the results as objects.

The command line does the work in a process of its own. So the caller's threads, signal handlers,
event loop and `__main__` are never touched, and both ways in give the same answers.
"""

import inspect
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from chaoslab.errors import ENDING_VARIABLE, IMPORT_VARIABLE, Ending, LabError, UsageError
from chaoslab_server.backends import BackendName

if TYPE_CHECKING:
    from chaoslab_reports.checker.verdicts import Verdict

Name = str | os.PathLike[str]
Source = Name | Mapping[str, object]  # a built-in name, a file, or what a file would hold
_FLAGS = ("allow_remote", "nginx", "no_report")


class Options(TypedDict, total=False):
    """The options of `chaoslab run`. None is the same as leaving one out."""

    strategy: str | Sequence[str] | None
    engine: Literal["sim", "live"] | None
    seed: int | None
    seeds: int | None
    devices: int | None
    point: str | Sequence[str] | None
    http: str | float | None
    mobile: str | None
    browser: str | None
    target: Source | None
    allow_remote: bool
    nginx: bool
    backend: BackendName | None
    workers: int | None
    listen: str | int | None
    web: str | int | None
    baseline: Name | None
    out: Name | None  # without it, no file is kept
    no_report: bool


@dataclass(frozen=True)
class RunResult:
    """One strategy in one scenario, with one seed."""

    scenario: str
    strategy: str
    seed: int
    verdict: "Verdict"
    # As in results.json, except that a time that never came is `math.inf`, and not None.
    metrics: Mapping[str, float | None] = field(repr=False)
    reasons: tuple[str, ...]  # why it failed or is inconclusive
    replay: str
    limitations: tuple[str, ...] = ()  # what the verdict leaves out
    http: str = "1.1"
    mobile: str | None = None  # each stack's name; None if the run has no such device
    browser: str | None = None


class _Judged:
    """A result that is true only if it passed."""

    verdict: "Verdict"
    explanation: str

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def assert_passed(self) -> None:
        """Raises AssertionError unless it passed, in full: pytest may shorten `assert result`."""
        __tracebackhide__ = True
        if not self.passed:
            raise AssertionError(self.explanation)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<{self.verdict}: {self.explanation}>"


@dataclass(frozen=True, repr=False)
class Result(_Judged):
    """All the runs of one call. It is true only if it passed."""

    verdict: "Verdict"  # "none" if there was neither an expectation nor a baseline to meet
    runs: tuple[RunResult, ...]
    regressions: tuple[str, ...]  # against the baseline
    explanation: str  # every problem, with its replay command
    out: Path | None  # the folder of results, if it was kept

    @property
    def metrics(self) -> Mapping[str, float | None]:
        """The metrics of the only run."""
        if len(self.runs) != 1:
            raise ValueError(
                f"There are {len(self.runs)} runs. Ask for one strategy and seed, or use `runs`."
            )
        return self.runs[0].metrics


@dataclass(frozen=True)
class Finding:
    """What one probe or scenario came to."""

    id: str
    verdict: str  # "pass" or "fail"; or a probe's "warn" or "unknown"; or "inconclusive"
    evidence: str
    fix: str
    accepted: bool  # it did not pass, and the target accepts that


@dataclass(frozen=True, repr=False)
class TargetResult(_Judged):
    """The verdict of `verify` or `check` on an API. It is true only if it passed."""

    verdict: "Verdict"
    probes: Mapping[str, Finding]
    scenarios: Mapping[str, Finding]  # `check` has none
    accepted_but_passing: tuple[str, ...]
    explanation: str  # every problem, with its proof and its fix
    out: Path | None  # the folder of results, if it was kept


def run(scenario: Source, *more: Source, **options: Unpack[Options]) -> Result:
    """Run built-in scenarios, files or dicts, and wait for the result.

    Raises UsageError for bad input or a missing tool, and LabError if the lab itself failed.
    """
    __tracebackhide__ = True
    with _prepare((scenario, *more), options) as (call, out):
        return _read_results(out, call.status(call.wait()), options)


async def run_async(scenario: Source, *more: Source, **options: Unpack[Options]) -> Result:
    """As `run`, but other Trio tasks go on meanwhile, and it can be cancelled."""
    __tracebackhide__ = True
    import trio

    with _prepare((scenario, *more), options) as (call, out):
        done = await trio.run_process(
            call.words,
            stdin=call.stdin,
            capture_stdout=True,
            capture_stderr=True,
            check=False,
            env=call.env,
        )
        return _read_results(out, call.status(done), options)


def verify(target: Source, *, out: Name | None = None, allow_remote: bool = False) -> TargetResult:
    """Run `chaoslab verify` on a target file, or a dict of what one would hold.

    Without `out`, no file is kept. It raises as `run` does.
    """
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
        folder = Path(out or Path(scratch, "out"))
        words = _as_arguments("out", folder) + _as_arguments("no_report", not out)
        _on_target("verify", target, words, allow_remote, Path(scratch))
        found = json.loads((folder / "results.json").read_bytes())
    return _target_result(found, found["reason"], folder if out else None)


def check(target: Source, *, allow_remote: bool = False) -> TargetResult:
    """Run `chaoslab check` on a target file or dict: as `verify`, but the probes alone."""
    __tracebackhide__ = True
    with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
        found = json.loads(_on_target("check", target, ["--json"], allow_remote, Path(scratch)))
    return _target_result(found, found["summary"], None)


@dataclass(frozen=True)
class _Call:
    """One `chaoslab` process: how to start it, and where it says how it ended."""

    arguments: list[str]
    scratch: Path
    stdin: bytes = field(repr=False)

    @property
    def words(self) -> list[str]:
        # -P keeps the caller's files, such as a random.py in their folder, off the import path.
        return [sys.executable, "-P", "-m", "chaoslab", *self.arguments]

    @property
    def env(self) -> dict[str, str]:
        ending = str(self.scratch / "ending")
        ours = {ENDING_VARIABLE: ending, IMPORT_VARIABLE: json.dumps(list(map(str, sys.path)))}
        return {**os.environ, "PYTHONIOENCODING": "utf-8", **ours}

    def wait(self) -> "subprocess.CompletedProcess[bytes]":
        return subprocess.run(self.words, input=self.stdin, capture_output=True, env=self.env)

    def status(self, done: "subprocess.CompletedProcess[bytes]") -> int:
        """The exit status of a command that has results. Raises if it has none."""
        __tracebackhide__ = True
        # The exit status cannot tell a result from a crash, and `out` may hold earlier results.
        if (ending := Ending.read(self.scratch / "ending")) is None:
            said = done.stderr.decode(errors="replace").strip()
            raise LabError(f"The lab ended with status {done.returncode}.\n{said}".strip())
        if ending.problem is not None:
            raise (UsageError if ending.status == 2 else LabError)(ending.problem)
        return ending.status


@contextmanager
def _prepare(scenarios: Sequence[Source], options: Options) -> Iterator[tuple[_Call, Path]]:
    """The call of `chaoslab run`, and the folder of its results."""
    if unknown := sorted(options.keys() - Options.__optional_keys__):
        raise TypeError(f"Unknown option {unknown[0]!r}; expected {list(Options.__annotations__)}.")
    given = options.get("target")
    target, text = (None, b"") if given is None else _target_argument(given)
    words = ["run"]
    with tempfile.TemporaryDirectory(prefix="chaoslab-") as scratch:
        out = Path(options.get("out") or Path(scratch, "out"))
        for name, value in {**options, "target": target, "out": out}.items():
            words += _as_arguments(name, value)
        if not options.get("out"):
            words.append("--no-report")  # nobody could look at it
        words += _scenario_arguments(scenarios, Path(scratch, "texts"))
        yield _Call(words, Path(scratch), text), out


def _target_argument(target: Source) -> tuple[str, bytes]:
    """Its name on a command line, and the input. A dict is piped, since it may hold secrets."""
    if not isinstance(target, Mapping):
        return _located(target), b""
    from chaoslab.config.from_dict import text_of

    return "-", text_of(target, "the target").encode()


def _located(name: Name) -> str:
    """A TOML file that is not in the working folder may be beside the code that names it."""
    text, frame = os.fspath(name), inspect.currentframe()
    if not text.endswith(".toml") or os.path.lexists(text):
        return text
    while frame and frame.f_globals.get("__name__") in (__name__, "contextlib"):
        frame = frame.f_back
    beside = Path(frame.f_code.co_filename).parent / text if frame else None
    return str(beside) if beside and beside.is_file() else text


def _on_target(
    command: str, target: Source, options: list[str], allow_remote: bool, scratch: Path
) -> bytes:
    """Runs a command that takes a target, and gives its output."""
    __tracebackhide__ = True
    argument, text = _target_argument(target)
    words = [command, *options, *_as_arguments("allow_remote", allow_remote), "--", argument]
    call = _Call(words, scratch, text)
    call.status(done := call.wait())
    return done.stdout


def _target_result(found: dict[str, Any], reason: str, out: Path | None) -> TargetResult:
    """Reads the JSON of `verify`, or that of `check`, which is a part of it."""
    keys = [each.name for each in fields(Finding)]
    probes, scenarios = (
        {
            row["id"]: Finding(*(row[key] for key in keys))
            for row in found.get(group, ())
            if row.get("applies", True)
        }
        for group in ("probes", "scenarios")
    )
    lines = [f"{found['verdict'].upper()}: {reason}"]
    lines += [f"Note: {each}." for each in found.get("limitations", ())]
    replays = {row["id"]: row["replay"] for row in found.get("scenarios", ()) if "replay" in row}
    for each in (*scenarios.values(), *probes.values()):
        if each.verdict not in ("pass", "warn") and not each.accepted:
            told = [*each.evidence.splitlines(), *[f"Fix: {each.fix}"] * bool(each.fix)]
            replay = replays.get(each.id, "") if out else ""
            lines += [f"{each.verdict.upper()} {each.id}", *_indented(told, replay)]
    lines += found.get("own_code", ())
    if out:
        lines.append(f"Report: {out / 'report.html'}")
    elif replays and found["verdict"] != "pass":
        lines.append("For the report, and the files that replay this, keep the folder with `out`.")
    mended = tuple(found["accepted_but_passing"])
    return TargetResult(found["verdict"], probes, scenarios, mended, "\n".join(lines), out)


def _scenario_arguments(scenarios: Sequence[Source], file: Path) -> list[str]:
    """The end of the command. Dicts become text in the file, so that they are read as files are."""
    arguments, texts = [], dict[str, dict[str, str]]()
    for each in scenarios:
        if not isinstance(each, Mapping):
            arguments.append(_located(each))
            continue
        from chaoslab.config.from_dict import name_and_text

        number = len(texts) + 1
        name, text = name_and_text(each, "scenario" + f"-{number}" * (number > 1))
        arguments.append(f"{file}-{number}")  # which no other scenario can be called
        texts[arguments[-1]] = {"name": name, "text": text}
    file.write_text(json.dumps(texts), "utf-8")
    return [f"--texts={file}", "--", *arguments]


def _as_arguments(name: str, value: object) -> list[str]:
    option = f"--{name.replace('_', '-')}"
    if value is None:
        return []
    if name in _FLAGS:
        # "false" from an environment variable must not count as consent.
        if not isinstance(value, bool):
            raise TypeError(f"{name} must be True or False, not {value!r}.")
        return [option] if value else []
    values = value if isinstance(value, list | tuple) else [value]
    return [f"{option}={os.fspath(v) if isinstance(v, os.PathLike) else v}" for v in values]


def _read_results(path: Path, status: int, options: Options) -> Result:
    # These are slow to import, and `import chaoslab` is paid by every command.
    from chaoslab.store.run_folder import REPORT, RunFolder
    from chaoslab_reports.analysis.overall_verdict import overall
    from chaoslab_reports.analysis.stacks import one_of_each, ran_on, stack_keys
    from chaoslab_reports.render.sentences.baseline import pair_lines, regression_lines
    from chaoslab_reports.render.sentences.own_code import own_code_lines
    from chaoslab_reports.render.sentences.verdict import banner, run_name

    folder, kept = RunFolder.open(path), bool(options.get("out"))
    runs = folder.assess()
    if not kept:  # a dict's only file is about to go with the folder
        runs = [replace(r, replay="") if str(path) in r.replay else r for r in runs]
    comparison = folder.compare(runs)
    found = overall(runs, comparison)
    opening = banner(found)
    starts = one_of_each(each.start for each in runs)
    lines = [opening.line, *opening.notes, ran_on([each.start for each in runs])]
    for each in (each for each in runs if each.reasons):
        lines += [
            f"{each.verdict.upper()} {run_name(each.start, starts)}",
            *_indented(each.reasons, each.replay),
        ]
    if comparison:
        for pair in comparison.noteworthy:
            lines += [f"{pair.standing}: {pair.name}", *_indented(pair_lines(pair), pair.replay)]
    lines += own_code_lines(runs)
    verdict = found.verdict if status == found.exit_status else "inconclusive"
    if verdict == "none":
        lines.append("Nothing was checked. Add an [[expect]] that applies, or assert on metrics.")
    if verdict != "pass" and not all(each.replay for each in runs):
        lines.append("To replay a scenario that was given as a dict, keep its folder with `out`.")
    if kept:
        lines.append(f"Results: {path}" if options.get("no_report") else f"Report: {path / REPORT}")
    return Result(
        verdict,
        tuple(
            RunResult(
                r.start.scenario,
                r.start.strategy,
                r.start.seed,
                r.verdict,
                r.metrics,
                tuple(r.reasons),
                r.replay,
                tuple(r.limitations),
                **stack_keys(r.start),
            )
            for r in runs
        ),
        tuple(
            f"{pair.name}: {regression}"
            for pair in (comparison.pairs if comparison else [])
            for regression in regression_lines(pair)
        ),
        "\n".join(lines),
        path if kept else None,
    )


def _indented(reasons: Sequence[str], replay: str) -> list[str]:
    return [f"  {line}" for line in (*reasons, *([f"Replay: {replay}"] if replay else []))]
