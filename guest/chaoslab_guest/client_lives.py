"""Keeps the lives of a client apart, as if each had a process, and each device a disk.

What belongs to one is swapped in before its step. What cannot be swapped puts the run in doubt.
"""

import os
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from chaoslab_guest import client_attributes, client_modules, files, host


@dataclass
class _Life:
    folder: str  # its working folder
    overlay: files._Overlay | None
    environment: dict[bytes, bytes]
    temporary: str | None = None
    imports: client_modules.Imports = field(default_factory=lambda: client_modules.Imports({}, {}))
    attributes: dict[client_attributes.Attribute, object] = field(default_factory=dict)


class Lives:
    """All that have run in this process. It is made in the first step of the first."""

    def __init__(self, folder: str, project: str) -> None:
        self._folder, self._project = Path(folder), project
        self._environment: dict[bytes, bytes] = vars(os.environ)["_data"]
        # The dead stay too: collecting one would flush its files, which a kill does not.
        self._lives: dict[host.Guest, _Life] = {}
        self._unchecked: set[host.Guest] = set()  # that have run since the last check
        self._checked_at: float | None = None
        self._doubts: set[str] = set()
        self._running = host.current()
        client_modules.install()
        self._enter(self._running)
        host.before_step.append(self._switch)
        host.after_step.append(self._doubt_compiled)

    def end(self) -> None:
        """Call it as the running life ends."""
        if len(self._lives) > 1 and self._checked_at != host.current().wall:
            self._check()

    def _switch(self) -> None:
        if (guest := host.current()) is self._running:
            return
        if len(self._lives) == 1:  # the last moment at which all changes are surely its own
            self._check()
        leaving = self._lives[self._running]
        leaving.folder, leaving.temporary = os.getcwd(), tempfile.tempdir  # noqa: PTH109
        leaving.imports = client_modules.take_out()
        leaving.attributes = client_attributes.swap({})
        self._enter(guest)

    def _enter(self, guest: host.Guest) -> None:
        life = self._lives.get(guest) or self._begin(guest)
        self._running = guest
        self._unchecked.add(guest)
        _use_environment(life.environment)
        files._overlay, tempfile.tempdir = life.overlay, life.temporary
        os.chdir(life.folder)
        client_modules.bring_in(life.imports)
        client_attributes.swap(life.attributes)

    def _begin(self, guest: host.Guest) -> _Life:
        """Gives a new life the environment as it was, and its device's files as they are."""
        folder = str(self._folder / f"device-{guest.options.get('device', 0)}")
        _use_environment(environment := self._environment.copy())
        files._overlay = None  # or the last device's would take the new folder for an outside one
        files.begin(folder, self._project)
        self._lives[guest] = _Life(folder, files._overlay, environment)
        return self._lives[guest]

    def _check(self) -> None:
        found = client_attributes.find_new(client_modules.compiled_code())
        if found and len(self._unchecked) > 1:
            self._doubt(
                f"the client set {found[0]}, which its copies share and a kill does not reset; "
                "set it in `launch`, or keep it in a module of the client's own"
            )
        # The first check does not stand in for one at a life's end.
        self._checked_at = host.current().wall if len(self._lives) > 1 else None
        self._unchecked = {self._running} if len(self._lives) > 1 else set()

    def _doubt_compiled(self) -> None:
        if len(self._lives) > 1:
            for package in client_modules.unknown_compiled:
                self._doubt(
                    f"the client imports {package}, which has compiled code, so its copies share "
                    "its state and a kill does not reset it; use a pure Python build or a fake"
                )

    def _doubt(self, reason: str) -> None:
        if reason not in self._doubts:
            self._doubts.add(reason)
            host.current().send(["doubt", reason])


def _use_environment(variables: dict[bytes, bytes]) -> None:
    vars(os.environ)["_data"] = vars(os.environb)["_data"] = variables
