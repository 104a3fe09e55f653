"""A folder of runs: the histories, the scenarios as run, and all that is made from them."""

from collections.abc import Sequence
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec
from slugify import slugify

from chaoslab.errors import UsageError
from chaoslab.ledger import Ledger
from chaoslab.run_spec import RunSpec
from chaoslab_reports import history
from chaoslab_reports.run import Run, assess

FORMAT = 1
MANIFEST = "runs.json"
REPORT = "report.html"
_PUBLISHED = (REPORT, "summary.md", "junit.xml", "operations.csv", "results.json")


class _Entry(msgspec.Struct):
    history: str
    replay: str
    wall_s: float | None = None  # None until the run has finished


class _Header(msgspec.Struct):
    format: int


class _Manifest(_Header):
    runs: list[_Entry]


class RunFolder:
    def __init__(self, path: Path, entries: list[_Entry]) -> None:
        self.path = path
        self._entries = entries
        self._ledger = Ledger(path)
        self._history_names: dict[int, str] = {}  # by the identity of a Run

    @classmethod
    def create(cls, path: Path | None, specs: Sequence[RunSpec]) -> "RunFolder":
        """Replaces the runs that the folder held. None is a new folder under `runs/`."""
        path = path or _new_folder(Path("runs"))
        if path.exists() and not path.is_dir():
            raise UsageError(f"--out needs a folder, and {path} is a file.")
        path.mkdir(parents=True, exist_ok=True)
        entries = [
            _Entry(
                f"histories/{number:03}-{_slug(spec.scenario.name)}--{_slug(spec.strategy_name)}"
                f"--seed-{spec.seed}.jsonl.gz",
                spec.replay_command(),
            )
            for number, spec in enumerate(specs, 1)
        ]
        texts = {spec.scenario.name: spec.scenario.source for spec in specs}
        sources: dict[str, str] = {}
        for name, text in texts.items():
            names = (f"scenarios/{_slug(name)}{f'-{n}' if n > 1 else ''}.toml" for n in count(1))
            sources[next(name for name in names if name not in sources)] = text
        folder = cls(path, entries)
        for name in (MANIFEST, *_PUBLISHED, *sources, *(entry.history for entry in entries)):
            folder._ledger.require_writable(name)
        folder._ledger.remove_own_files()
        for name, text in sources.items():
            folder.write(name, text.encode())
        folder._write_manifest()
        return folder

    @classmethod
    def open(cls, path: Path) -> "RunFolder":
        file = path / MANIFEST
        if not file.is_file():
            raise UsageError(f"{path} is not a folder of runs: it has no {MANIFEST}.")
        try:
            stored = file.read_bytes()
            if (found := msgspec.json.decode(stored, type=_Header).format) > FORMAT:
                raise UsageError(
                    f"{file} has format {found}, and this chaoslab reads up to {FORMAT}. "
                    "Upgrade chaoslab."
                )
            return cls(path, msgspec.json.decode(stored, type=_Manifest).runs)
        except msgspec.DecodeError as error:
            raise UsageError(f"{file} is damaged: {error}") from error

    @property
    def unfinished(self) -> int:
        return sum(entry.wall_s is None for entry in self._entries)

    def write(self, name: str, content: bytes) -> None:
        self._ledger.write(name, content)

    def keep(self, index: int, encoded_history: bytes, wall_s: float) -> None:
        self.write(self._entries[index].history, encoded_history)
        self._entries[index].wall_s = round(wall_s, 3)
        self._write_manifest()

    def assess(self) -> list[Run]:
        runs = []
        for entry in self._entries:
            if entry.wall_s is not None:
                try:
                    events = history.decode((self.path / entry.history).read_bytes())
                    runs.append(assess(events, wall_s=entry.wall_s, replay=entry.replay))
                except history.HistoryError as error:
                    raise UsageError(f"Cannot use {self.path / entry.history}: {error}") from error
                self._history_names[id(runs[-1])] = entry.history
        return runs

    def history_of(self, run: Run) -> Sequence[history.Event]:
        """For a run that `assess` gave."""
        return history.decode((self.path / self._history_names[id(run)]).read_bytes())

    def _write_manifest(self) -> None:
        manifest = msgspec.json.encode(_Manifest(FORMAT, self._entries))
        self.write(MANIFEST, msgspec.json.format(manifest) + b"\n")


def _slug(text: str) -> str:
    return slugify(text, max_length=60) or "unnamed"


def _new_folder(parent: Path) -> Path:
    parent.mkdir(exist_ok=True)
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for number in count(1):
        path = parent / (stamp if number == 1 else f"{stamp}_{number}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        return path
    raise AssertionError
