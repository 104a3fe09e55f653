"""HTTP requests and responses as values, what their headers say, and where their URLs may lead."""

import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import quote, urljoin, urlsplit

MAX_BODY_BYTES = 1 << 20

_LONGEST_WAIT_S = 1e8  # three years: as good as never, and still a time that a clock can hold
_DEFAULT_PORTS = {"http": 80, "https": 443}
_PLAIN_SCHEMES = {"ws": "http", "wss": "https"}


class Unreadable(Exception):
    """An answer that cannot be used. The text may quote it, so it stays out of histories."""


class TooLarge(Unreadable):
    """A body, event or message over `MAX_BODY_BYTES`."""


@dataclass(frozen=True, slots=True)
class Request:
    """A request as an app asks for it, before any connection or version of HTTP is chosen."""

    method: str
    origin: str  # as `split_url` gives it
    target: str
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    credentials: dict[str, str] = field(default_factory=dict)  # headers for this origin alone
    redirect_origins: tuple[str, ...] = ()  # with none, a redirect is the answer
    wants_body: bool = True
    is_question: bool = False  # it changes nothing, whatever its method
    operation: str = ""  # of a submit: the name that the server knows it by

    @property
    def reads_only(self) -> bool:
        return self.method == "GET" or self.is_question

    @property
    def host(self) -> str:
        return self.origin.partition("://")[2]

    @property
    def header_pairs(self) -> list[tuple[bytes, bytes]]:
        """Its header lines, without Host. A credential replaces a header of its name."""
        pairs = (*self.headers.items(), *self.credentials.items())
        return list({name.lower(): (name.encode(), text.encode()) for name, text in pairs}.values())


@dataclass(frozen=True, slots=True)
class Response:
    """A response's head, and its body once that has been read."""

    request: Request  # the last one, if there were redirects
    status: int
    headers: dict[str, str]  # names in lower case
    body: bytes = b""


class NotFound(Unreadable):
    """An answer whose body says what a 404 would."""


class SetupFailed(Unreadable):
    """A login, or another step that has to come before a request, got this `response`."""

    def __init__(self, text: str, response: Response) -> None:
        super().__init__(text)
        self.response = response


def media_type(content_type: str) -> str:
    """The value of a `Content-Type`, in lower case and without its parameters."""
    return content_type.partition(";")[0].strip().lower()


def is_event_stream(head: Response) -> bool:
    return media_type(head.headers.get("content-type", "")) == "text/event-stream"


def says_it_acted(status: int) -> bool:
    """Whether a status says that the server did what was asked, unlike a refusal or a detour."""
    return status // 100 == 2 or status in (101, 303)


def retry_after(response: Response) -> float:
    """The seconds that `Retry-After` asks for, or 0 if it is absent or unreadable.

    A date counts from the response's own `Date`, since the server's clock may not be ours.
    """
    said = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", said):  # rate limiters send fractions, too
        return min(float(said), _LONGEST_WAIT_S)
    if (until := read_date(said)) is None:
        return 0.0
    now = read_date(response.headers.get("date", ""))
    return min(max(0.0, until - (time.time() if now is None else now)), _LONGEST_WAIT_S)


def read_date(text: str) -> float | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp()


def split_url(url: str) -> tuple[str, str]:
    """A URL's origin in one standard spelling, and its request target. Raises ValueError."""
    parts = urlsplit(url)
    scheme = _PLAIN_SCHEMES.get(parts.scheme, parts.scheme)
    if scheme not in _DEFAULT_PORTS or not parts.hostname or "@" in parts.netloc:
        raise ValueError("not a plain HTTP URL")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    port = "" if parts.port in (None, _DEFAULT_PORTS[scheme]) else f":{parts.port}"
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    origin = f"{scheme}://{host.encode('idna').decode()}{port}"
    return origin, quote(target, safe="%/:?@!$&'()*+,;=[]")


def resolve(link: str, request: Request, origins: Collection[str]) -> tuple[str, str]:
    """Where a link in the answer to `request` leads, if that is one of `origins`."""
    try:
        origin, target = split_url(urljoin(request.origin + request.target, link))
    except ValueError:
        raise Unreadable("the answer has a link that is not a plain HTTP URL") from None
    if origin not in origins:
        raise Unreadable(f"the answer points to {origin}, which is not listed in `origins`")
    return origin, target


def redirected(head: Response) -> Request | None:
    """The request that follows a redirect. A submit is never turned into a GET."""
    request = head.request
    statuses = (301, 302, 303, 307, 308) if request.method == "GET" else (307, 308)
    if not (request.redirect_origins and head.status in statuses and "location" in head.headers):
        return None
    origin, target = resolve(head.headers["location"], request, request.redirect_origins)
    credentials = request.credentials if origin == request.origin else {}
    return replace(request, origin=origin, target=target, credentials=credentials)
