"""How much of a response the gateway gathers before it passes any on."""

import h11

from chaoslab.gateway.settings import GatewaySettings

NGINX_BUFFER_BYTES = 4096
SMALL_BODY_BYTES = 16384
MOST_HELD_BYTES = 8 << 20  # a larger download goes on in parts, so that memory is bounded


def bytes_to_gather(proxy: GatewaySettings, head: h11.Response) -> float:
    headers = dict(head.headers)
    if proxy.buffering == "always":
        return MOST_HELD_BYTES
    if int(headers.get(b"content-length", SMALL_BODY_BYTES)) < SMALL_BODY_BYTES:
        return MOST_HELD_BYTES  # its body follows at once, and should share a segment with its head
    if proxy.buffering == "nginx" and headers.get(b"x-accel-buffering", b"").lower() != b"no":
        return NGINX_BUFFER_BYTES
    return 0


def ends_with_connection(proxy: GatewaySettings, head: h11.Response) -> bool:
    """nginx asks in HTTP/1.0, which has no chunks, so it takes a server's death for the end."""
    return proxy.buffering == "nginx" and b"content-length" not in dict(head.headers)


def head_size(head: h11.Response) -> int:
    """As it would be in answer to HTTP/1.0, since it takes up part of nginx's first buffer."""
    size = len(head.reason) + len(b"HTTP/1.1 200 \r\nConnection: close\r\n\r\n")
    for name, value in head.headers:
        if name not in (b"transfer-encoding", b"connection"):
            size += len(name) + len(value) + len(b": \r\n")
    return size
