"""The history as it grows, the lines that tell of it, and what may not appear in either."""

import hashlib
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from chaoslab.features.proxy.recognise import Asked
from chaoslab.target import credentials
from chaoslab.target.redactor import Redactor
from chaoslab_reports.proxy.history import History

Tone = Literal["request", "job", "good", "fault", "warning", "harm", "note"]


class Journal:
    def __init__(
        self,
        history: History,
        redact: Redactor,
        clock: Callable[[], float],
        show: Callable[[float, Tone, str], None],
    ) -> None:
        self.history = history
        self._redact = redact
        self._clock = clock
        self._show = show
        self._keys: dict[str | None, int] = {}
        self._bodies: dict[str, int] = {}

    def now(self) -> float:
        return round(self._clock(), 4)

    def so_far(self) -> History:
        self.history.until = self.now()
        return self.history

    def say(self, tone: Tone, text: str) -> None:
        self._show(self.now(), tone, text)

    def doubt(self, reason: str) -> None:
        if reason not in self.history.doubts:
            self.history.doubts.append(reason)
            self.say("warning", reason)

    def key_number(self, key: str | None) -> int | None:
        return self._keys.setdefault(key, len(self._keys) + 1) if key else None

    def body_number(self, fingerprint: str) -> int:
        return self._bodies.setdefault(fingerprint, len(self._bodies) + 1)

    def job_name(self, job: str, submit: Asked) -> str:
        """Some servers name a job after its key."""
        if self._without_keys(job) != job:
            return "#" + hashlib.sha256(job.encode(errors="replace")).hexdigest()[:8]
        return self._redactor_for(submit).job_name(job)

    def path(self, asked: Asked) -> str:
        if not asked.path.startswith("/"):
            return "*" if asked.path == "*" else "(another origin)"
        path = self._without_keys(re.sub(r";[^/]*", "", asked.path))
        return self._redactor_for(asked).excerpt(path, 120)

    def _redactor_for(self, asked: Asked) -> Redactor:
        """The app has credentials of its own, of which the target file says nothing."""
        redact = self._redact
        for name, value in (*asked.headers.items(), *asked.query.items()):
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
