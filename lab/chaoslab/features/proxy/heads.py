"""The heads of requests and responses, as a reverse proxy passes them on."""

import re
from typing import TypeVar

import h11

from chaoslab.features.proxy.addresses import Addresses

Headers = list[tuple[bytes, bytes]]
Head = TypeVar("Head", h11.Response, h11.InformationalResponse)

_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-connection", b"te", b"trailer", b"upgrade"}
# The gateway answers Expect itself, and a compressed WebSocket could not be read.
_NOT_SENT = {b"host", b"expect", b"proxy-authorization", b"sec-websocket-extensions"}
# Each would send a browser past the proxy, or to a TLS port that it does not have.
_NOT_RETURNED = {b"alt-svc", b"strict-transport-security"}
_WEBSOCKET = [(b"Connection", b"Upgrade"), (b"Upgrade", b"websocket")]


def proxy_host(request: h11.Request) -> bytes | None:
    """How the app names the proxy, if it does so in a form that is safe to put in a URL."""
    host = dict(request.headers).get(b"host", b"")
    return host if re.fullmatch(rb"[\w.:\[\]-]+", host) else None


def refusal_of(request: h11.Request) -> int | None:
    """Only a forward proxy is asked for a tunnel or a whole URL, and this is not one."""
    if request.method == b"CONNECT":
        return 405
    return None if request.target.startswith(b"/") or request.target == b"*" else 421


def for_target(request: h11.Request, origin: str, proxy: bytes) -> h11.Request:
    own = re.compile(rb"^http://%s(?=/|$)" % re.escape(proxy), re.IGNORECASE)
    headers = [(b"Host", origin.partition("://")[2].encode())]
    for name, value in _end_to_end(request, _NOT_SENT):
        if name.lower() in (b"origin", b"referer"):
            value = own.sub(origin.encode(), value)  # or a check against forgery would refuse it
        elif name.lower() == b"accept-encoding":
            takes_gzip = re.search(rb"(?i)gzip(?! *; *q=0(\.0*)? *(,|$))", value)
            value = b"gzip" if takes_gzip else b"identity"
        headers.append((name, value))
    if dict(request.headers).get(b"upgrade", b"").lower() == b"websocket":
        headers += _WEBSOCKET
    return h11.Request(method=request.method, target=request.target, headers=headers)


def for_app(head: Head, request: h11.Request, addresses: Addresses) -> Head:
    headers = _WEBSOCKET.copy() if head.status_code == 101 else []
    for name, value in _end_to_end(head, _NOT_RETURNED):
        allows_app = name.lower() == b"access-control-allow-origin" and (
            value == dict(request.headers).get(b"origin")
        )
        if name.lower() == b"set-cookie":
            value = _cookie_for_proxy(value)
        elif not allows_app:
            value = addresses.in_whole(value)
        headers.append((name, value))
    return type(head)(status_code=head.status_code, reason=head.reason, headers=headers)


def with_length(head: h11.Response, length: int | None) -> h11.Response:
    headers = [pair for pair in head.headers.raw_items() if pair[0].lower() != b"content-length"]
    if length is not None:
        headers.append((b"Content-Length", b"%d" % length))
    return h11.Response(status_code=head.status_code, reason=head.reason, headers=headers)


def _end_to_end(
    head: h11.Request | h11.Response | h11.InformationalResponse, more: set[bytes]
) -> Headers:
    dropped = _HOP_BY_HOP | more
    if b"transfer-encoding" in dict(head.headers):
        dropped.add(b"content-length")  # two framings could be read in two ways
    return [pair for pair in head.headers.raw_items() if pair[0].lower() not in dropped]


def _cookie_for_proxy(cookie: bytes) -> bytes:
    """The proxy has another name and no TLS. A prefixed cookie is void without Secure."""
    unfit = rb"domain=[^;]*"
    if not cookie.startswith((b"__Secure-", b"__Host-")):
        unfit += rb"|secure|samesite=none|partitioned"
    return re.sub(rb"(?i); *(?:%s) *(?=;|$)" % unfit, b"", cookie).strip()
