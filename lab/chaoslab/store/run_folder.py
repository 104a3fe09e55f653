"""A folder of runs: the histories, the scenarios as run, and all that is made from them."""

import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from slugify import slugify

from chaoslab.errors import CutShort, UsageError
from chaoslab.runtime.interrupts import uninterrupted
from chaoslab.store.manifest import Manifest
from chaoslab.store.out_folder import UNFINISHED, OutFolder, Staging, claim, recover
from chaoslab.store.run_cache import RunCache
from chaoslab.store.shell_quoting import as_argument, as_text
from chaoslab.store.versioned import read_versioned
from chaoslab_reports.analysis.baseline import BaselineComparison, compare
from chaoslab_reports.checker.run import Run
from chaoslab_reports.history import events as history
from chaoslab_reports.history.events import StoredSettings
from chaoslab_reports.history.stored import HistoryFile

if TYPE_CHECKING:  # it brings in the whole lab, which a command that only reads has no use for
    from chaoslab.plan.spec import RunSpec

FORMAT = 1
INDEX = "runs.json"
REPORT = "report.html"
PROXY_HISTORY = "proxy-history.json"  # in place of the index, from `chaoslab proxy`
ADVICE = "advice.json"  # beside the index, from `chaoslab advise`
VERIFICATION = "verify.json"  # likewise from `chaoslab verify`
FOUND = "found.toml"  # from a hunt; replaying it into its own folder must not remove it
NO_REMEDY = "no-remedy.toml"  # likewise
BASELINE = "baseline"  # a copy of the runs that these are compared with: itself a folder of runs
PUBLISHED = (REPORT, "summary.md", "junit.xml", "operations.csv", "results.json")


class _Entry(msgspec.Struct):
    """One planned run, as the index lists it."""

    history: str
    replay: str
    wall_s: float | None = None  # None until the run has finished
    # The scenario's file, as `replay` names it, if the folder holds the only copy.
    own_scenario: str | msgspec.UnsetType = msgspec.UNSET
    # In a baseline's copy: those that were recovered for a history which has none.
    settings: StoredSettings | msgspec.UnsetType = msgspec.UNSET


class _Index(msgspec.Struct, omit_defaults=True):
    """The content of runs.json."""

    format: int
    runs: list[_Entry]
    baseline: str | None = None  # how a replay command names it

    def finished(self) -> list[_Entry]:
        return [entry for entry in self.runs if entry.wall_s is not None]


@dataclass(frozen=True)
class Baseline:
    """A copy in memory of the earlier runs that new ones are compared with."""

    origin: Path
    files: dict[str, bytes]


@dataclass(eq=False)
class RunFolder:
    """Runs that are being stored, from `create`, or that were stored earlier, from `open`."""

    _home: Path  # where the runs are, or will be once they are published
    _index: _Index
    _staging: Staging | None = None
    _history_names: dict[int, str] = field(default_factory=dict)  # by the identity of a Run

    @classmethod
    def create(
        cls, out: OutFolder, specs: Sequence["RunSpec"], baseline: Baseline | None = None
    ) -> "RunFolder":
        """Starts to store new runs. Earlier ones stand until `publish` puts these in their place.

        A scenario with no `argument` is replayed from the folder's copy of it.
        """
        texts = {spec.scenario.file_name: spec.scenario.source for spec in specs}
        sources: dict[str, bytes] = {}
        files: dict[str, str] = {}
        for name, text in texts.items():
            names = (f"scenarios/{_slug(name)}{f'-{n}' if n > 1 else ''}.toml" for n in count(1))
            files[name] = next(name for name in names if name not in sources)
            sources[files[name]] = text.encode()
        entries = [
            _entry(number, spec, files[spec.scenario.file_name])
            for number, spec in enumerate(specs, 1)
        ]
        origin = None
        if baseline:
            sources |= {f"{BASELINE}/{name}": content for name, content in baseline.files.items()}
            replaced = (out.path.resolve(), out.path.resolve() / UNFINISHED)
            gone = baseline.origin.resolve() in replaced
            origin = str(out.path / BASELINE if gone else baseline.origin)
        published = (
            (*PUBLISHED, "safeguards.md") if any(spec.trial for spec in specs) else PUBLISHED
        )
        planned = (INDEX, *published, *sources, *(entry.history for entry in entries))
        staging = out.stage(planned, spare=[FOUND, NO_REMEDY])
        folder = cls(out.path, _Index(FORMAT, entries, origin), staging)
        try:
            for name, content in sources.items():
                folder.write(name, content)
            folder._write_index()
        except BaseException:
            staging.discard()
            raise
        return folder

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        """Reads the index of stored runs. Raises UsageError if the folder has none to use."""
        recover(path)
        file = path / INDEX
        if not file.is_file() and (path / PROXY_HISTORY).is_file():
            raise UsageError(
                f"{path} is from `chaoslab proxy`, and holds no runs. See its {REPORT}."
            )
        if not file.is_file():
            raise UsageError(f"{path} is not a folder of runs: it has no {INDEX}.")
        return cls(path, read_versioned(file, _Index, FORMAT))

    @property
    def path(self) -> Path:
        """Where the files are now."""
        return self._staging.path if self._staging else self._home

    @property
    def home(self) -> Path:
        """Where the files will be, once they are published."""
        return self._home

    @property
    def finished(self) -> int:
        return len(self._index.finished())

    @property
    def unfinished(self) -> int:
        return len(self._index.runs) - self.finished

    def write(self, name: str, content: bytes) -> None:
        assert self._staging, "a stored folder changes only through `publish`"
        self._staging.write(name, content)

    def add(self, spec: "RunSpec") -> int:
        """Plans one more run, whose scenario has a name of its own. Gives its place."""
        file = f"scenarios/{_slug(spec.scenario.file_name)}.toml"
        self.write(file, spec.scenario.source.encode())
        self._index.runs.append(_entry(len(self._index.runs) + 1, spec, file))
        self._write_index()
        return len(self._index.runs) - 1

    def keep(self, index: int, encoded_history: bytes, wall_s: float) -> None:
        """Stores the history of a run that has finished, by its place among the planned runs."""
        entry = self._index.runs[index]
        with uninterrupted():
            self.write(entry.history, encoded_history)
            entry.wall_s = round(wall_s, 3)
            try:
                self._write_index()
            except BaseException:
                entry.wall_s = None
                raise

    def check_ahead(self, index: int, encoded_history: bytes) -> None:
        """Does now what `assess` would for a run that was kept, and leaves any fault to it."""
        with suppress(history.HistoryError):
            self._cache.assess(self._index.runs[index].history, encoded_history, by_kind=True)

    def publish(self, files: Iterable[tuple[str, bytes]]) -> None:
        """Stores the report's files. With those, new runs are whole and replace the earlier."""
        if self._staging is None:
            with claim(self.path) as out:
                if RunFolder.open(self.path)._index.runs != self._index.runs:
                    raise UsageError(f"Another command has just changed {self.path}. Try again.")
                out.update(files)
                self.save_cache()
            return
        for name, content in files:
            self.write(name, content)
        if self._home != self.path and not self.unfinished:
            self._staging.commit()
        self.save_cache()

    def set_aside(self) -> str:
        """Keeps these runs from replacing earlier ones, and gives a sentence on what is kept."""
        assert self._staging
        earlier = f" The earlier results in {self._home} stand." if self._home != self.path else ""
        self._home = self.path
        if not self.finished:
            self._staging.discard()
        kept = f", and are kept in {self.path}" if self.finished else ""
        return f"{self.finished} of {len(self._index.runs)} runs had finished{kept}.{earlier}"

    def stop_short(self, error: BaseException) -> CutShort:
        """Sets the runs aside, prints why and what is kept, and gives the exception to raise."""
        reason = str(error) or "Interrupted."
        message = reason + ("\n" if "\n" in reason else " ") + self.set_aside()
        print(f"chaoslab: {message}", file=sys.stderr)
        return CutShort(message, 2 if isinstance(error, UsageError) else 3)

    def starts(self) -> list[history.RunStarted]:
        """The first event of each run that finished. It reads no further, so it is quick."""
        starts = []
        for entry in self._index.finished():
            with self._reading(entry) as file:
                if not isinstance(first := next(iter(HistoryFile(file)), None), history.RunStarted):
                    raise history.HistoryError("it does not begin with RunStarted")
                starts.append(first)
        return starts

    def assess(self, places: Iterable[int] | None = None, *, by_kind: bool = True) -> list[Run]:
        """Checks the history of each run that finished, or of those at some places among them."""
        runs, finished = [], self._index.finished()
        for entry in finished if places is None else map(finished.__getitem__, places):
            with self._reading(entry) as file:
                run = self._cache.assess(entry.history, file.read_bytes(), by_kind=by_kind)
            run = replace(run, wall_s=entry.wall_s or 0.0, replay=self._replay(entry))
            if entry.settings is not msgspec.UNSET:
                start = msgspec.structs.replace(run.start, settings=entry.settings)
                run = replace(run, start=start)
            self._history_names[id(run)] = entry.history
            runs.append(run)
        return runs

    def save_cache(self) -> None:
        """Keeps what `assess` has checked for later commands, if it was much and if it can."""
        self._cache.save(self.path, {entry.history for entry in self._index.runs})

    def history_of(self, run: Run) -> Sequence[history.Event]:
        """The events of a run that `assess` gave."""
        return HistoryFile(self.path / self._history_names[id(run)])

    def source_of(self, file_name: str) -> str | None:
        """A scenario's text as it was run; None if its copy is gone, edited or in doubt."""
        name, namesake = (f"scenarios/{_slug(file_name)}{end}.toml" for end in ("", "-2"))
        if (self.path / namesake).exists() or not Manifest(self.path).owns(name):
            return None
        return (self.path / name).read_text("utf-8")

    def as_baseline(self, recovered: Sequence[StoredSettings | None]) -> Baseline:
        """Copies the finished runs, under new names, since a stored name could lead anywhere.

        `recovered` has an item for each: its settings, if they had to be worked out.
        """
        files, entries = {}, []
        finished = self._index.finished()
        for number, (entry, settings) in enumerate(zip(finished, recovered, strict=True), 1):
            name, known = f"{number:03}.jsonl.gz", settings or entry.settings
            entries.append(_Entry(name, self._replay(entry), entry.wall_s, settings=known))
            files[name] = (self.path / entry.history).read_bytes()
        return Baseline(self.path, files | {INDEX: _encode(_Index(FORMAT, entries))})

    def compare(self, runs: Sequence[Run]) -> BaselineComparison | None:
        """Compares the runs with the folder's own copy of its baseline, if it has one."""
        if self._index.baseline is None:
            return None
        return compare(runs, RunFolder.open(self.path / BASELINE).assess(), self._index.baseline)

    @cached_property
    def _cache(self) -> RunCache:
        return RunCache(self.path)

    @contextmanager
    def _reading(self, entry: _Entry) -> Iterator[Path]:
        file = self.path / entry.history
        try:
            yield file
        except history.HistoryError as error:
            raise UsageError(f"Cannot use {file}: {error}") from error

    def _replay(self, entry: _Entry) -> str:
        """The replay command, by where the folder is now, so that it works after a move."""
        if entry.own_scenario is msgspec.UNSET:
            return entry.replay
        word = as_text(shlex.quote(as_argument(self._home / entry.own_scenario)))
        return entry.replay.replace(entry.own_scenario, word, 1)

    def _write_index(self) -> None:
        self.write(INDEX, _encode(self._index))


def _entry(number: int, spec: "RunSpec", scenario_file: str) -> _Entry:
    stored = (
        f"histories/{number:03}-{_slug(spec.scenario.name)}--{_slug(spec.strategy_name)}"
        f"--seed-{spec.seed}.jsonl.gz"
    )
    if spec.scenario.argument:
        return _Entry(stored, as_text(spec.replay_command()))
    spec = replace(spec, scenario=replace(spec.scenario, argument=scenario_file))
    return _Entry(stored, spec.replay_command(), own_scenario=scenario_file)


def _encode(index: _Index) -> bytes:
    return msgspec.json.format(msgspec.json.encode(index)) + b"\n"


def _slug(text: str) -> str:
    return slugify(text, max_length=60) or "unnamed"
