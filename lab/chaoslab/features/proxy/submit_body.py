"""Tells whether two submits are equal, without keeping much of either."""

import hashlib
import json
import re
from contextlib import suppress
from urllib.parse import unquote

from chaoslab.features.proxy.recognise import Asked, as_json
from chaoslab_clients.http.messages import MAX_BODY_BYTES


class SubmitBody:
    def __init__(self, asked: Asked) -> None:
        self.start = bytearray()  # enough to find a key in
        self._asked = asked
        self._rest = hashlib.sha256()
        # A browser draws a new one each time that it sends a form.
        boundary = re.search(r'boundary="?([^";]+)', asked.headers.get("content-type", ""))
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
        """Once it is whole. Alike for submits that differ only in key, spacing or boundary."""
        self._boundary = b""
        self.add(self._held)
        text = unquote(self.start.decode("latin-1"), "latin-1")
        if (document := as_json(bytes(self.start))) is not None:
            with suppress(RecursionError):
                text = json.dumps(document, sort_keys=True, ensure_ascii=False)
        whole = "\n".join([self._asked.path, repr(sorted(self._asked.query.items())), text])
        # A key as short as "1" could also be the amount that tells two orders apart.
        if key and len(key) >= 8:
            whole = whole.replace(key, "")
        self._rest.update(whole.encode(errors="backslashreplace"))
        return self._rest.hexdigest()
