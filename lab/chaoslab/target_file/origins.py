"""Where an origin leads. No DNS is used, so nothing leaves before it may."""

import ipaddress
from urllib.parse import urlsplit


def address_of(origin: str) -> tuple[str, int]:
    """Its host and port."""
    url = urlsplit(origin)
    return url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
