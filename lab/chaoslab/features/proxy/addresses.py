"""Turns URLs that name the target into URLs that name the proxy, so that the app stays on it."""

import re
from urllib.parse import urlsplit

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_IN_A_URL = re.compile(rb"[\w:/\\.\[\]-]*")
_LONGEST_ORIGIN = 300


class Addresses:
    """Rewrites the target's origin in one response. `proxy` is the Host that the app used."""

    def __init__(self, origin: str, proxy: bytes) -> None:
        url = urlsplit(origin)
        self._proxy = proxy
        self._secure = url.scheme == "https"
        name = url.netloc.removesuffix(f":{url.port}")
        names = _LOOPBACK_NAMES if name in _LOOPBACK_NAMES else (name,)
        port = f":{url.port}" if url.port else f"(?::{443 if self._secure else 80})?"
        hosts = "|".join(map(re.escape, names))
        # It starts at the slashes, which a search finds quickly. JSON may escape them.
        pattern = rf"(//|/\\/)(?:{hosts}){port}(?![\w@-]|[.:]\w)"
        self._pattern = re.compile(pattern.encode(), re.IGNORECASE)
        self._held = b""

    def in_whole(self, text: bytes) -> bytes:
        return self._replace(text, len(text))[0]

    def in_stream(self, data: bytes, *, last: bool = False) -> bytes:
        """Rewrites the next part. It holds back only what may be half a URL, so no event's end."""
        text = self._held + data
        tail = _IN_A_URL.match(text[-_LONGEST_ORIGIN:][::-1])
        done, self._held = self._replace(text, len(text) - (tail.end() if tail and not last else 0))
        return done

    def _replace(self, text: bytes, settled: int) -> tuple[bytes, bytes]:
        parts, position = [], 0
        for found in self._pattern.finditer(text):
            before = text[max(position, found.start() - 8) : found.start()]
            lead = re.search(rb"(?i)(?:(http|ws)(s?):)?\\?\Z", before)
            assert lead is not None
            start = found.start() - len(lead[0])
            if start >= settled:
                break
            if lead[1] and bool(lead[2]) != self._secure:
                continue  # another origin; a redirect to it would become a loop
            scheme = re.sub(rb"(?i)s:", b":", lead[0]) if lead[2] else lead[0]
            parts += [text[position:start], scheme, found[1], self._proxy]
            position = found.end()
        end = max(position, settled)
        return b"".join([*parts, text[position:end]]), text[end:]
