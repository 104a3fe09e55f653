"""One user's cookies, kept and sent by the rules of the standard library's jar."""

import re
from copy import copy
from email.message import Message
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from chaoslab.target_file.origins import is_loopback
from chaoslab_clients.http.events import Headers
from chaoslab_clients.http.messages import Request, Response

if TYPE_CHECKING:
    import http.cookiejar
    import urllib.request

# As browsers have them.
_MOST_COOKIES, _MOST_COOKIE_BYTES = 180, 4096
# Browsers take it for no domain at all, and the standard jar would drop the cookie.
_OWN_DOMAIN = re.compile(r";\s*domain=\.?localhost\s*(?=;|$)", re.IGNORECASE)


class CookieJar:
    """A jar that costs nothing, not even an import, until a server sets a cookie."""

    def __init__(self) -> None:
        self._jar: http.cookiejar.CookieJar | None = None

    def keep(self, head: Response) -> dict[str, str]:
        """Takes the cookies that a response sets, and gives all that it holds if any came."""
        if "set-cookie" not in head.headers or not isinstance(head.headers, Headers):
            return {}
        answer = _Answer()
        for name, value in head.headers.lines:
            if name.lower() == b"set-cookie" and len(value) <= _MOST_COOKIE_BYTES:
                answer["Set-Cookie"] = _OWN_DOMAIN.sub("", value.decode(errors="replace"))
        jar = self._opened()
        jar.extract_cookies(cast(Any, answer), _as_urllib(head.request))
        for cookie in list(jar)[_MOST_COOKIES:]:
            jar.clear(cookie.domain, cookie.path, cookie.name)
        return {cookie.name: cookie.value or "" for cookie in jar}

    def header_for(self, request: Request) -> str | None:
        if self._jar is None:
            return None
        self._jar.add_cookie_header(asked := _as_urllib(request))
        return asked.get_header("Cookie")

    def copied(self, sent: str = "") -> "CookieJar":
        """A jar with the same cookies, and for those in a `Cookie` header, its values."""
        twin = CookieJar()
        values = dict(pair.strip().partition("=")[::2] for pair in sent.split(";"))
        for cookie in map(copy, self._jar or ()):
            cookie.value = values.get(cookie.name, cookie.value)
            twin._opened().set_cookie(cookie)
        return twin

    def _opened(self) -> "http.cookiejar.CookieJar":
        import http.cookiejar

        if self._jar is None:
            self._jar = http.cookiejar.CookieJar()
        return self._jar


class _Answer(Message):
    """The headers of a response, as the standard jar asks for them."""

    def info(self) -> Message:
        return self


def _as_urllib(request: Request) -> "urllib.request.Request":
    """The request as the standard jar reads it. It is never sent."""
    import urllib.request

    # Browsers send `Secure` cookies to this machine even without TLS.
    is_local = is_loopback(urlsplit(request.origin).hostname or "")
    origin = f"https://{request.host}" if is_local else request.origin
    return urllib.request.Request(origin + request.target)
