"""`chaoslab init` from end to end: reads a source, follows a job where it may, saves the file."""

import os
import tomllib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import trio

from chaoslab.config.errors import ConfigError, listed, located
from chaoslab.config.times import write_time
from chaoslab.config.write import write_value
from chaoslab.errors import UsageError, writing
from chaoslab.features.init import openapi
from chaoslab.features.init.candidates import JOB_ID, Candidate, Identifier, rpc_calls
from chaoslab.features.init.curl import read_curl
from chaoslab.features.init.draft import TODO, TOP, Draft
from chaoslab.features.init.findings import Findings, Watch, draft_routes
from chaoslab.features.init.follow import follow_job
from chaoslab.features.init.har import draft_from_har
from chaoslab.features.init.presets import read_preset
from chaoslab.features.init.sample import Sample, read_file
from chaoslab.features.init.submit import draft_submit, with_credentials
from chaoslab.features.init.watcher import Watcher, provisional
from chaoslab.systems.target.against import run_against
from chaoslab.systems.target.session import TargetError
from chaoslab.target_file.app import origin_of_replica
from chaoslab.target_file.load import remote_origins
from chaoslab.target_file.probes import KEY_PROBES
from chaoslab.target_file.template import slots
from chaoslab_clients.api import Submission

_FETCH_S = 30.0


@dataclass(frozen=True)
class Init:
    """One use of the command. `wait` is the longest that a job is followed; None makes no job."""

    out: Path
    say: Callable[[str], None]
    allow_remote: bool = False
    wait: float | None = 120.0
    submit: str | None = None  # which request of a recording or a document starts the job
    app: dict[str, str] = field(default_factory=dict)  # `app` and `python`, in place of a URL

    def __post_init__(self) -> None:
        # Before any job is made for a file that cannot be saved.
        if os.path.lexists(self.out):
            raise self._exists()
        if not os.access(self.out.parent, os.W_OK) or not self.out.parent.is_dir():
            raise UsageError(
                f"Cannot write {self.out}: its folder is missing, or cannot be written to."
            )

    def _new_draft(self) -> Draft:
        return Draft(str(self.out), tables={TOP: {**self.app}})

    def from_app(self) -> None:
        try:
            self.from_openapi(f"{origin_of_replica(0)}/openapi.json", own=True)
        except TargetError as error:
            raise UsageError(
                f"--app: {error}\nIf it has no /openapi.json, add --curl or --har."
            ) from None

    def from_curl(self, command: str) -> None:
        draft = self._new_draft()
        with located("--curl"):
            draft_submit(draft, read_curl(command))
            self._finish(draft, "a curl command", Findings(""))

    def from_har(self, file: Path) -> None:
        draft = self._new_draft()
        with located(str(file)):
            self._finish(draft, "a HAR file", draft_from_har(draft, file, self.submit))

    def from_openapi(self, place: str, *, own: bool = False) -> None:
        """`own`: it is the app's own document, which nobody named."""
        draft, url = self._new_draft(), place if "://" in place else None
        with located("--app" if own else "--openapi" if url else place):
            data = self._fetch(url) if url else read_file(Path(place), openapi.MOST_BYTES)
            document = openapi.parse_document(data)
            found = openapi.draft_from_openapi(draft, document, url, self.submit)
            self._finish(draft, "an OpenAPI document", found, document)

    def from_preset(self, name: str) -> None:
        self._save(text := read_preset(name))
        self.say("Change each line marked CHANGE to fit your server.")
        if needs := dict.fromkeys(n[1:] for n in slots(tomllib.loads(text)) if n.startswith("$")):
            self.say(f"Set these environment variables: {', '.join(needs)}")
        self.say(f"Then run: chaoslab verify {self.out}")

    def _finish(self, draft: Draft, source: str, found: Findings, document: Any = None) -> None:
        recorded = [
            w.route for table, w in found.watches.items() if table != "websocket" and w.answers
        ]
        try:
            found = self._follow(
                draft, [each for each in recorded if "path" in each.keys], document
            ).beside(found)
        except _NoJob as reason:
            draft.notes.append(f"No job was followed, since {reason}")
        _assume_the_usual(draft, found)
        draft_routes(draft, found)
        draft.examples += [
            "Job IDs alone cannot show that work ran twice. If a route or a log counts it:\n"
            '[executions]\npath = "/runs/{operation}"\ncount = "count"',
            "To live with what the probes find, such as an API that has no idempotency keys:\n"
            f"[check]\naccept = {write_value(list(KEY_PROBES))}",
        ]
        draft.check()
        self._save(draft.text(source))
        for note in draft.notes:
            self.say(draft.shown(note))
        if guesses := draft.marked("GUESS"):
            self.say(f"Read the lines marked GUESS: {', '.join(guesses)}.")
        if gaps := draft.marked(TODO):
            self.say(f"Fill in the lines marked TODO: {', '.join(gaps)}.")
        if draft.needs:
            self.say("Set these environment variables:")
        for name in draft.needs:
            self.say(f"  {draft.shown(draft.variables.describe(name))}")
        self.say(f"Then run: chaoslab verify {self.out}" + " --allow-remote" * draft.is_remote)

    def _follow(self, draft: Draft, hints: list[Candidate], document: Any) -> Findings:
        again = f"To have routes and states filled in, remove {self.out} and run `init` again"
        provisional(draft.standing_in())  # a sample that no file can say is refused, not noted
        if self.wait is None:
            raise _NoJob("--no-job was given.")
        if draft.unset:
            raise _NoJob(f"{listed(draft.unset, 'and')} had no value. {again} with that set.")
        if missing := draft.missing_files:
            raise _NoJob(
                f"there is no {listed(missing, 'and no')} to upload. {again} once there is."
            )
        try:
            target = provisional(draft)
            where = target.redact(target.origin)
            if remote_origins(target) and not self.allow_remote:
                raise _NoJob(
                    f"{where} is not this machine. {again} with --allow-remote, which makes one "
                    "real job there."
                )
            job = f"a job of {target.app.entry}" if target.app else f"one real job at {where}"
            self.say(
                f"Making {job}, looking for its routes, and following it for up to "
                f"{write_time(self.wait)}{' of virtual time' * bool(target.app)}..."
            )
            return run_against(target, partial(follow_job, draft, hints, document, self.wait))
        except TargetError as error:
            is_changed = error.status in (400, 404, 422) and "operation" in slots(
                target.submit.body
            )
            hint = " The API may want your own value where the file has {operation}." * is_changed
            raise _NoJob(
                f"the submit failed: {error.sentence}{hint} {again} once it works."
            ) from None
        except ConfigError as error:
            raise _NoJob(f"{error}.") from None

    def _fetch(self, url: str) -> bytes:
        """A document from a URL, by the rules for a target."""
        asking = self._new_draft()
        draft_submit(asking, Sample("POST", url))
        target = provisional(asking)
        if remote_origins(target) and not self.allow_remote:
            raise UsageError(
                f"--openapi: {target.origin} is not this machine. Download the document and give "
                "the file, or add --allow-remote, which also makes one real job there unless you "
                "add --no-job."
            )
        return run_against(target, partial(_download, asking))

    def _save(self, text: str) -> None:
        with writing(self.out):
            try:
                file = self.out.open("x", encoding="utf-8")
            except FileExistsError:
                raise self._exists() from None
            with file:
                file.write(text)
        self.say(f"Wrote {self.out}.")

    def _exists(self) -> UsageError:
        return UsageError(
            f"{self.out} exists, and `init` never overwrites a file. Remove it, or name another "
            "with --out."
        )


class _NoJob(Exception):
    """Why no job was followed, as the end of a sentence."""


async def _download(asking: Draft) -> bytes:
    with closing(Watcher(asking)) as watcher:
        session, data = watcher.session, bytearray()
        request = session.api.submit(Submission("init", {}), None)
        request = replace(
            request, method="GET", body=b"", headers={"Accept": "application/json, */*"}
        )
        with (
            session.explaining(request),
            trio.move_on_after(_FETCH_S),
            closing(await watcher.open(request)) as response,
        ):
            if response.head.status != 200:
                raise session.error(
                    request, f"it answered {response.head.status}, and not with a document"
                )
            while chunk := await response.read():
                data += chunk
                if len(data) > openapi.MOST_BYTES:
                    raise session.error(
                        request, f"the document is over {openapi.MOST_BYTES / 1e6:g} MB"
                    )
            return bytes(data)
        raise session.error(request, f"no whole answer within {write_time(_FETCH_S)}")


def _assume_the_usual(draft: Draft, found: Findings) -> None:
    """Fills in the commonest shape where nothing was learnt, so that the file loads."""
    if found.watches:
        return
    submit = draft.tables["submit"]
    path, body = submit["path"].partition("?")[0], submit.get("body")
    method = str(body.get("method")) if isinstance(body, dict) and "jsonrpc" in body else None
    if not (found.job or found.witness):
        found.job = Identifier("result.id" if method else "id", "", 0)
    route = Candidate({"path": f"{path.rstrip('/')}/{JOB_ID}"}, "where a job's status is")
    if method:
        route = next(rpc_calls(path, method, found.job or Identifier("id", "", 0)))
    found.watches["status"] = Watch(with_credentials(draft, route))
    found.is_lost = bool(found.took)
