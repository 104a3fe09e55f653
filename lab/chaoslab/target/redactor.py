"""Keeps header values and environment variables out of everything that the lab shows or stores."""

import hashlib
import html
import json
import re
from urllib.parse import quote, quote_plus

from chaoslab.scenario.mistakes import printable

_STANDS_ALONE_BELOW = 8  # or "1" would be taken out of every number


class Redactor:
    """`secrets` gives the text to show for each. A server may echo one escaped, or in part."""

    def __init__(self, secrets: dict[str, str]) -> None:
        self._shown = {
            spelling: shown
            for secret, shown in secrets.items()
            for part in (secret, *(w for w in re.split(r"[\s;,=]+", secret) if len(w) >= 8))
            for spelling in _spellings(part)
            if spelling
        }
        patterns = (
            re.escape(text)
            if len(text) >= _STANDS_ALONE_BELOW
            else rf"(?<![^\W_]){re.escape(text)}(?![^\W_])"
            for text in sorted(self._shown, key=len, reverse=True)
        )
        self._pattern = re.compile("|".join(patterns) or "(?!)")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._shown[found[0]], text)

    def excerpt(self, content: bytes | str, most: int = 300) -> str:
        """One safe line. It is cut after redaction, so that half a secret cannot be left."""
        text = content if isinstance(content, str) else content.decode(errors="replace")
        text = " ".join(self(text).split())
        return printable(text[:most]) + ("..." if len(text) > most else "")

    def job_name(self, job: str) -> str:
        """Different jobs keep different names. A URL loses its query, which may be signed."""
        name = self.excerpt(job.partition("?")[0], 100)
        digest = hashlib.sha256(job.encode(errors="replace")).hexdigest()[:8]
        return name if name == job else f"{name}#{digest}"


def _spellings(text: str) -> list[str]:
    in_json = json.dumps(text)[1:-1]
    quoted = (quote(text, safe=""), quote(text, safe="/:"), quote_plus(text))
    return [text, in_json, in_json.replace("/", "\\/"), html.escape(text), *quoted]
