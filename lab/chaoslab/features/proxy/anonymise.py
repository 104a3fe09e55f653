"""What may be stored of a real app's requests: numbers for keys and bodies, and no secret."""

import hashlib
import json
import re
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote

from chaoslab.features.proxy.routes import ParsedRequest, as_json
from chaoslab.target_file import credentials
from chaoslab.target_file.redactor import Redactor
from chaoslab_clients.http.messages import MAX_BODY_BYTES


class Anonymiser:
    """Numbers the keys and bodies of submits, and takes keys and secrets out of paths and IDs."""

    def __init__(self, redact: Redactor) -> None:
        self._redact = redact
        self._keys: dict[str | None, int] = {}
        self._bodies: dict[str, int] = {}

    def key_number(self, key: str | None) -> int | None:
        return self._keys.setdefault(key, len(self._keys) + 1) if key else None

    def body_number(self, fingerprint: str) -> int:
        return self._bodies.setdefault(fingerprint, len(self._bodies) + 1)

    def job_name(self, job: str, submit: ParsedRequest) -> str:
        """A job's ID as it is stored. Some servers name a job after its key."""
        if self._without_keys(job) != job:
            return "#" + hashlib.sha256(job.encode(errors="replace")).hexdigest()[:8]
        return self._redactor_for(submit).job_name(job)

    def path(self, request: ParsedRequest) -> str:
        if not request.path.startswith("/"):
            return "*" if request.path == "*" else "(another origin)"
        path = self._without_keys(re.sub(r";[^/]*", "", request.path))
        return self._redactor_for(request).excerpt(path, 120)

    def _redactor_for(self, request: ParsedRequest) -> Redactor:
        """A redactor for the target's secrets and the app's own, which the target file lacks."""
        redact = self._redact
        for name, value in (*request.headers.items(), *request.query.items()):
            if credentials.names_a_secret(name):
                redact |= _redactor_of(name, value)
        return redact

    def _without_keys(self, text: str) -> str:
        for key in self._keys:
            # A key as short as "1" guards nothing, and would be found in everything.
            if key and len(key) >= 8:
                text = text.replace(key, "{key}")
        return text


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
        if key and len(key) >= 8:
            whole = whole.replace(key, "")
        self._rest.update(whole.encode(errors="backslashreplace"))
        return self._rest.hexdigest()
