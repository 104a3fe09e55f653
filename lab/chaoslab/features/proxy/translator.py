"""Makes the app's requests fit for the target, and the target's responses fit for the app."""

import re
import zlib

import h11

from chaoslab.features.proxy import heads
from chaoslab.features.proxy.addresses import Addresses
from chaoslab.features.proxy.coding import decoder_of
from chaoslab.gateway.behind import Listener
from chaoslab_clients.http.coding import GZIP_WBITS
from chaoslab_clients.http.messages import Unreadable

# A text of stated length is held to restate that length, so a longer one passes untouched.
MOST_REWRITTEN_BYTES = 8 << 20
_TEXT = re.compile(rb"text/(html|css|event-stream)|json|javascript|xml", re.IGNORECASE)


class Translator:
    """For one connection, on which there is one exchange at a time."""

    _request: h11.Request
    _addresses: Addresses
    _listener: Listener

    def __init__(self, origin: str, own_host: bytes) -> None:
        self._origin = origin
        self._own_host = own_host
        self._body: _Body | None = None

    def request(self, head: h11.Request) -> h11.Request | int:
        proxy = heads.proxy_host(head) or self._own_host
        self._request, self._addresses = head, Addresses(self._origin, proxy)
        return heads.refusal_of(head) or heads.for_target(head, self._origin, proxy)

    def responses(self, listener: Listener) -> Listener:
        self._listener = listener
        return self

    def response_began(self, head: h11.Response) -> None:
        head = heads.for_app(head, self._request, self._addresses)
        if self._request.method != b"HEAD" and _may_hold_urls(head):
            self._body = _Body(head, self._addresses, self._listener)
        else:
            self._body = None
            self._listener.response_began(head)

    def response_continued(self, data: bytes) -> None:
        (self._body.add if self._body else self._listener.response_continued)(data)

    def response_ended(self) -> None:
        body, self._body = self._body, None
        (body.finish if body else self._listener.response_ended)()

    def upgraded(self, head: h11.InformationalResponse) -> None:
        self._listener.upgraded(heads.for_app(head, self._request, self._addresses))

    def tunnelled(self, data: bytes) -> None:
        self._listener.tunnelled(data)

    def upstream_ended(self) -> None:
        self._listener.upstream_ended()


def _may_hold_urls(head: h11.Response) -> bool:
    headers = dict(head.headers)
    kind = headers.get(b"content-type", b"").partition(b";")[0]
    return (
        head.status_code not in (204, 206, 304)
        and bool(_TEXT.search(kind))
        and b"openxml" not in kind  # an office document, which is a zip file
        and not headers.get(b"content-disposition", b"").lower().startswith(b"attachment")
        and int(headers.get(b"content-length", 0)) <= MOST_REWRITTEN_BYTES
        and decoder_of(head).understood
    )


class _Body:
    """It stays gzip if it was, so that the link carries about as many bytes as it would have."""

    def __init__(self, head: h11.Response, addresses: Addresses, listener: Listener) -> None:
        self._head = head
        self._addresses = addresses
        self._listener = listener
        self._decoder = decoder_of(head)
        self._deflater = zlib.compressobj(wbits=GZIP_WBITS) if self._decoder.gzipped else None
        self._held = bytearray() if b"content-length" in dict(head.headers) else None
        self._broken = False
        if self._held is None:
            listener.response_began(head)

    def add(self, data: bytes) -> None:
        try:
            for part in () if self._broken else self._decoder.parts(data):
                self._pass_on(self._addresses.in_stream(part), zlib.Z_SYNC_FLUSH)
        except Unreadable:
            self._broken = True
            self._listener.upstream_ended()

    def finish(self) -> None:
        if self._broken:
            return
        try:
            self._decoder.finish()
        except Unreadable:  # compressed again, a body that was cut short would look whole
            self._listener.upstream_ended()
            return
        self._pass_on(self._addresses.in_stream(b"", last=True), zlib.Z_FINISH)
        if self._held is not None:
            self._listener.response_began(heads.with_length(self._head, len(self._held)))
            self._listener.response_continued(bytes(self._held))
        self._listener.response_ended()

    def _pass_on(self, text: bytes, flush: int) -> None:
        if self._deflater:
            text = self._deflater.compress(text) + self._deflater.flush(flush)
        if self._held is not None:
            self._held += text
        elif text:
            self._listener.response_continued(text)
