"""Undoes a body's `Content-Encoding`, in small steps, so that one that swells costs no memory."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace

from chaoslab_clients.http.messages import MAX_BODY_BYTES, Response, TooLarge, Unreadable

GZIP_WBITS = 31
_STEP_BYTES = 1 << 16
_GZIP = ("gzip", "x-gzip")
# As browsers do, take any other name for no coding: servers send `none` to keep proxies away.
_COMPRESSIONS = (*_GZIP, "br", "compress", "dcb", "dcz", "deflate", "x-compress", "zstd")


class Decoder:
    """An incremental decoder of one body, given its message's headers."""

    __slots__ = ("_member", "gzipped", "understood")

    def __init__(self, headers: Mapping[str, str]) -> None:
        codings = []
        if names := headers.get("content-encoding"):
            codings = [n for n in names.lower().replace(",", " ").split() if n in _COMPRESSIONS]
        self.gzipped = len(codings) == 1 and codings[0] in _GZIP
        self.understood = self.gzipped or not codings
        self._member: zlib._Decompress | None = None  # one that has begun and not ended

    def parts(self, data: bytes) -> Iterator[bytes]:
        """What the next bytes of the body hold. No part is empty. Raises Unreadable."""
        if self.gzipped:
            for start in range(0, len(data), _STEP_BYTES):
                yield from self._inflate(data[start : start + _STEP_BYTES])
        elif data and not self.understood:
            raise Unreadable("the answer is compressed, and not with gzip")
        elif data:
            yield data

    def finish(self) -> None:
        """Notes the end of the body. Raises Unreadable if that is too soon."""
        if self._member:
            raise Unreadable("the answer is gzip, and stops before its end")

    def _inflate(self, data: bytes) -> Iterator[bytes]:
        while True:
            if self._member is None:
                if not (data := data.lstrip(b"\0")):  # gzip allows padding after a member
                    return
                self._member = zlib.decompressobj(GZIP_WBITS)
            try:
                part = self._member.decompress(data, _STEP_BYTES)
            except zlib.error:
                raise Unreadable("the answer says that it is gzip, and is not") from None
            data = self._member.unconsumed_tail
            if self._member.eof:
                data, self._member = self._member.unused_data, None
            if part:
                yield part
            elif not data:
                return


class WholeBody:
    """Collects a decoded body up to the size limit. A problem waits until it is asked for."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._content = bytearray()
        self._problem: Unreadable | None = None

    def add(self, data: bytes) -> None:
        try:
            for part in () if self._problem else self._decoder.parts(data):
                self._content += part
                if len(self._content) > MAX_BODY_BYTES:
                    raise TooLarge("the answer is longer than 1 MiB")
        except Unreadable as problem:
            self._problem = problem

    def content(self) -> bytes:
        """The whole body. Raises Unreadable."""
        if self._problem:
            raise self._problem
        self._decoder.finish()
        return bytes(self._content)


def decoded(response: Response) -> Response:
    """A response whose body is as it came off the wire, with that decoded. Raises Unreadable."""
    body = WholeBody(Decoder(response.headers))
    body.add(response.body)
    return replace(response, body=body.content())
