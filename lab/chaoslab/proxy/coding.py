"""Reads compressed bodies in small steps, so that one that swells costs no memory."""

import zlib
from collections.abc import Iterator

import h11

from chaoslab_clients.messages import MAX_BODY_BYTES, TooLarge, Unreadable

GZIP_WBITS = 31
_STEP_BYTES = 1 << 16


class Decoder:
    def __init__(self, head: h11.Response) -> None:
        coding = dict(head.headers).get(b"content-encoding", b"identity").lower()
        self.gzipped = coding == b"gzip"
        self.understood = self.gzipped or coding == b"identity"
        self._inflater = zlib.decompressobj(GZIP_WBITS)

    def parts(self, data: bytes) -> Iterator[bytes]:
        """Raises Unreadable."""
        if not self.understood:
            raise Unreadable("the answer is compressed, and not with gzip")
        if not self.gzipped:
            yield data
            return
        while True:
            try:
                part = self._inflater.decompress(data, _STEP_BYTES)
            except zlib.error:
                raise Unreadable("the answer says that it is gzip, and is not") from None
            data = self._inflater.unconsumed_tail
            if self._inflater.eof:  # another member may follow
                data, self._inflater = self._inflater.unused_data, zlib.decompressobj(GZIP_WBITS)
            if not (part or data):
                return
            yield part


class WholeBody:
    def __init__(self, head: h11.Response) -> None:
        self._decoder = Decoder(head)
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
        """Raises Unreadable."""
        if self._problem:
            raise self._problem
        return bytes(self._content)
