"""How much of a response the gateway gathers before it passes any on."""

from chaoslab.gateway.settings import GatewaySettings
from chaoslab_clients.http.events import ResponseHead

NGINX_BUFFER_BYTES = 4096
SMALL_BODY_BYTES = 16384
MOST_HELD_BYTES = 8 << 20  # a larger download goes on in parts, so that memory is bounded


def bytes_to_gather(proxy: GatewaySettings, head: ResponseHead) -> float:
    """How many bytes of this response to hold before passing them on."""
    headers = head.headers
    if proxy.buffering == "always":
        return MOST_HELD_BYTES
    if int(headers.get("content-length", SMALL_BODY_BYTES)) < SMALL_BODY_BYTES:
        return MOST_HELD_BYTES  # its body follows at once, and should share a segment with its head
    if proxy.buffering == "nginx" and headers.get("x-accel-buffering", "").lower() != "no":
        return NGINX_BUFFER_BYTES
    return 0


def ends_with_connection(proxy: GatewaySettings, head: ResponseHead) -> bool:
    """Whether a server's death looks like the end: nginx asks in HTTP/1.0, which has no chunks."""
    return proxy.buffering == "nginx" and "content-length" not in head.headers


def head_size(head: ResponseHead) -> int:
    """The bytes that a head takes of nginx's first buffer, as an answer in HTTP/1.0."""
    size = len(head.reason) + len(b"HTTP/1.1 200 \r\nConnection: close\r\n\r\n")
    for name, value in head.headers.lines:
        if name.lower() not in (b"transfer-encoding", b"connection"):
            size += len(name) + len(value) + len(b": \r\n")
    return size
