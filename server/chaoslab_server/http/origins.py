"""Which web pages may use the API: CORS for the allowed origins, and a refusal for the rest.

CORS alone only hides the answer. A form, a `text/plain` POST and a WebSocket all reach the server
with no preflight, so the server has to turn them away itself.
"""

import ipaddress
import re
from collections.abc import Iterable

from quart import Quart, Response, request, websocket
from werkzeug.datastructures import Headers
from werkzeug.exceptions import Forbidden

from chaoslab_server.http.documents import empty_response
from chaoslab_server.settings import ANY_ORIGIN, ORIGIN, read_origin

_SENT = ("authorization", "cache-control", "content-type", "idempotency-key", "last-event-id")
_READ = "Location, Retry-After, WWW-Authenticate"
_HEADER_NAME = re.compile(r"[a-z0-9_.-]+")
# The longest that Chromium keeps a preflight's answer.
_PREFLIGHT_SECONDS = 7200


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this machine."""
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def admit_origins(app: Quart, origins: Iterable[str], *, loopback_only: bool) -> None:
    """Let in these origins, the server's own pages, and whatever sends no `Origin`."""
    allowed = {read_origin(origin) for origin in origins}

    def is_listed(origin: str) -> bool:
        return origin in allowed or ANY_ORIGIN in allowed

    def require_allowed(headers: Headers) -> None:
        origin = headers["Origin"]
        if not (is_listed(origin) or _is_own(origin, headers, loopback_only)):
            raise Forbidden(
                f"Pages from {origin[:100]!r} may not use this server. "
                "If that page is yours, name its origin in --allow-origin."
            )

    @app.before_request
    async def admit_request() -> Response | None:
        headers = request.headers
        if "Origin" in headers:
            require_allowed(headers)
            if request.method == "OPTIONS" and "Access-Control-Request-Method" in headers:
                return _preflight_response(headers)
        return None

    @app.before_websocket
    async def admit_websocket() -> None:
        if "Origin" in websocket.headers:
            require_allowed(websocket.headers)

    async def let_page_read(response: Response) -> Response:
        response.vary.add("Origin")
        if (origin := request.headers.get("Origin")) and is_listed(origin):
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = _READ
        return response

    if allowed:
        app.after_request(let_page_read)


def _is_own(origin: str, headers: Headers, loopback_only: bool) -> bool:
    # No page can forge this, and it holds behind a proxy that changes the Host.
    if headers.get("Sec-Fetch-Site") == "same-origin":
        return True
    if (parts := ORIGIN.fullmatch(origin.lower())) is None:
        return False
    scheme, host = parts["scheme"], parts["host"]
    if loopback_only and scheme == "http" and not is_loopback(host):
        return False  # DNS rebinding: any site can point its own name at 127.0.0.1
    asked_for = headers.get("X-Forwarded-Host", headers.get("Host", "")).split(",")[0]
    try:
        return read_origin(f"{scheme}://{asked_for.strip()}") == read_origin(origin)
    except ValueError:
        return False


def _preflight_response(asked: Headers) -> Response:
    # A page that is allowed may send any header, such as one that an `account` hook reads.
    wanted = _HEADER_NAME.findall(asked.get("Access-Control-Request-Headers", "").lower())
    return empty_response(
        204,
        {
            "Access-Control-Allow-Methods": "GET, HEAD, POST",
            "Access-Control-Allow-Headers": ", ".join(sorted({*_SENT, *wanted})),
            "Access-Control-Max-Age": str(_PREFLIGHT_SECONDS),
        },
    )
