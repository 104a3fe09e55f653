"""What may be stored of a real app's requests: numbers for keys and bodies, and no secret."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from urllib.parse import unquote

from msgspec.structs import replace

from chaoslab.target_file import credentials
from chaoslab.target_file.matcher import ParsedRequest, as_json
from chaoslab.target_file.redactor import Redactor
from chaoslab_clients.http.messages import MAX_BODY_BYTES
from chaoslab_reports.history.events import Event, RequestSent

_SHORTEST_KEY = 8  # one as short as "1" guards nothing, and would be found in everything
_LONGEST_PATH = 120
_LONGEST_KEY = 1000


class Anonymiser:
    """Numbers the keys and bodies of submits, and takes keys and secrets out of paths and IDs."""

    def __init__(self, redact: Redactor) -> None:
        self._redact = redact
        self._keys: dict[str | None, int] = {}
        self._key_lengths: set[int] = set()
        self._bodies: dict[str, int] = {}

    def key_number(self, key: str | None) -> int | None:
        if key and len(key) >= _SHORTEST_KEY:
            self._key_lengths.add(len(key))
        return self._keys.setdefault(key, len(self._keys) + 1) if key else None

    def body_number(self, fingerprint: str) -> int:
        return self._bodies.setdefault(fingerprint, len(self._bodies) + 1)

    def job_name(self, job: str, submit: ParsedRequest) -> str:
        """A job's ID as it is stored. Some servers name a job after its key."""
        name = self.keyless_name(job)
        return self._redactor_for(submit).job_name(job) if name == job else name

    def keyless_name(self, job: str) -> str:
        """The job's name, or a hash of it if it holds a key."""
        if self.without_keys(job) == job:
            return job
        return "#" + hashlib.sha256(job.encode(errors="replace")).hexdigest()[:8]

    def path(self, request: ParsedRequest) -> str:
        """The path as it is recorded: not yet cut, so that a later submit's key is found whole."""
        if not request.path.startswith("/"):
            return "*" if request.path == "*" else "(another origin)"
        path = self.without_keys(re.sub(r";[^/]*", "", request.path))
        return self._redactor_for(request).excerpt(path, _LONGEST_PATH + _LONGEST_KEY)

    def short_path(self, path: str) -> str:
        """A recorded path as it is shown and stored."""
        path = self.without_keys(path)
        return path[:_LONGEST_PATH] + "..." * (len(path) > _LONGEST_PATH)

    def for_storing(self, events: Iterable[Event]) -> Iterator[Event]:
        """The events less every key, since a path or a job's ID may hold one before its submit."""
        path, name = cache(self.short_path), cache(self.keyless_name)
        for event in events:
            changes = {"path": path(event.path)} if isinstance(event, RequestSent) else {}
            if job := getattr(event, "job", None):
                changes["job"] = name(job)
            yield replace(event, **changes)

    def without_keys(self, text: str) -> str:
        """The text less the keys that are known so far. Their number does not slow it."""
        for length in sorted(self._key_lengths, reverse=True):
            parts = (text[start : start + length] for start in range(len(text) - length + 1))
            for key in [part for part in parts if part in self._keys]:
                text = text.replace(key, "{key}")
        return text

    def _redactor_for(self, request: ParsedRequest) -> Redactor:
        """A redactor for the target's secrets and the app's own, which the target file lacks."""
        redact = self._redact
        for name, value in (*request.headers.items(), *request.query.items()):
            if credentials.names_a_secret(name):
                redact |= _redactor_of(name, value)
        return redact


@lru_cache(maxsize=64)  # an app sends the same few with every request
def _redactor_of(name: str, value: str) -> Redactor:
    return Redactor(dict(credentials.in_header(name, value)))


class SubmitBody:
    """Tells whether two submits are equal, without keeping much of either."""

    def __init__(self, request: ParsedRequest) -> None:
        self.start = bytearray()  # enough to find a key in
        self._request = request
        self._rest = hashlib.sha256()
        # A browser draws a new one each time that it sends a form.
        boundary = re.search(r'boundary="?([^";]+)', request.headers.get("content-type", ""))
        self._boundary = boundary[1].encode("latin-1") if boundary else b""
        self._held = b""

    def add(self, data: bytes) -> None:
        if self._boundary:
            *parts, last = (self._held + data).split(self._boundary)
            settled = max(0, len(last) - len(self._boundary))
            data, self._held = b"".join([*parts, last[:settled]]), last[settled:]
        room = MAX_BODY_BYTES - len(self.start)
        self.start += data[:room]
        self._rest.update(data[room:])

    def fingerprint(self, key: str | None) -> str:
        """A hash of the whole submit, alike for those that differ in key, spacing or boundary."""
        self._boundary = b""
        self.add(self._held)
        text = unquote(self.start.decode("latin-1"), "latin-1")
        if (document := as_json(bytes(self.start))) is not None:
            with suppress(RecursionError):
                text = json.dumps(document, sort_keys=True, ensure_ascii=False)
        whole = "\n".join([self._request.path, repr(sorted(self._request.query.items())), text])
        # A key as short as "1" could also be the amount that tells two orders apart.
        if key and len(key) >= _SHORTEST_KEY:
            whole = whole.replace(key, "")
        self._rest.update(whole.encode(errors="backslashreplace"))
        return self._rest.hexdigest()
