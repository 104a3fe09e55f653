"""Keeps header values and environment variables out of everything that the lab shows or stores."""

import hashlib
import re
from html.entities import html5

from chaoslab.scenario.mistakes import printable

_STANDS_ALONE_BELOW = 8  # or "1" would be taken out of every number


class Redactor:
    """`secrets` gives the text to show for each. A server may echo one escaped, or in part."""

    def __init__(self, secrets: dict[str, str]) -> None:
        shown = {
            part: name
            for secret, name in secrets.items()
            for part in (secret, *(w for w in re.split(r"[\s;,=]+", secret) if len(w) >= 8))
            if part
        }
        parts = sorted(shown, key=len, reverse=True)
        self._names = [shown[part] for part in parts]
        self._pattern = re.compile("|".join(f"({_pattern(part)})" for part in parts) or "(?!)")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._names[(found.lastindex or 1) - 1], text)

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


def _pattern(secret: str) -> str:
    pattern = "".join(map(_any_escape, secret))
    return pattern if len(secret) >= _STANDS_ALONE_BELOW else rf"(?<![^\W_]){pattern}(?![^\W_])"


def _any_escape(char: str) -> str:
    """Each library escapes its own set of characters, for JSON, URLs or HTML."""
    if char.isascii() and char.isalnum():
        return char
    units = char.encode("utf-16-be").hex(" ", 2).split()
    escapes = [
        "".join(rf"\\u{unit}" for unit in units),
        "".join(f"%{byte:02x}" for byte in char.encode()),
        f"&#0*{ord(char)};|&#x0*{ord(char):x};",
        *(f"&{name}" for name, meant in html5.items() if meant == char and name.endswith(";")),
        *([r"\+"] if char == " " else []),
    ]
    return rf"(?:(?i:{'|'.join(escapes)})|\\?{re.escape(char)})"
