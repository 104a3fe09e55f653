"""Reads the parts of an HTTP/1.1 message from the front of a buffer. Only this file uses httptools.

Its parser cannot pause, or say where a message ended. So it is given one head at a time, and a
chunked body line by line, and what comes behind them stays in the buffer.
"""

import re
from typing import Any

import httptools

from chaoslab_clients.http.events import Headers, ProtocolError

_BLANK_LINE = re.compile(rb"\n\r?\n")
_LINE_END = re.compile(rb"\r\n|^\n")
# Browsers accept a length that is stated twice, and httptools does not.
_REPEATED_LENGTH = re.compile(rb"(?im)^(content-length:.*\n)(?=(?:.*\n)*?\1)")
_CHUNKED_HEAD = b"HTTP/1.1 200 \r\nTransfer-Encoding: chunked\r\n\r\n"


class Head:
    """The start line and headers of a request or a response."""

    __slots__ = ("_lines", "_whole", "headers", "is_old", "method", "reason", "status", "target")

    def __init__(self, text: bytes, *, of_request: bool) -> None:
        self._lines: list[tuple[bytes, bytes]] = []
        self._whole = False
        self.target = self.reason = b""
        kind = httptools.HttpRequestParser if of_request else httptools.HttpResponseParser
        parser: Any = kind(self)
        parser.set_dangerous_leniencies(lenient_headers=True, lenient_chunked_length=True)
        text = text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        if text.lower().count(b"\ncontent-length:") > 1:
            text = _REPEATED_LENGTH.sub(b"", text)
        try:
            parser.feed_data(text)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            if not self._whole:  # it also raises at an upgrade, which is for the codec to decide
                raise ProtocolError(str(error)) from None
        if b"\0" in text:
            raise ProtocolError("its head has a NUL")
        self.method: str = parser.get_method().decode() if of_request else ""
        self.status: int = 0 if of_request else parser.get_status_code()
        self.is_old: bool = parser.get_http_version() < "1.1"
        self.headers = Headers(self._lines)

    def on_url(self, target: bytes) -> None:
        self.target = target

    def on_status(self, reason: bytes) -> None:
        self.reason = reason

    def on_header(self, name: bytes, value: bytes) -> None:
        self._lines.append((name, value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        self._whole = True


def take_head(buffer: bytearray, most_bytes: int, *, of_request: bool) -> Head | None:
    """The head that the buffer begins with, once it is whole."""
    if buffer[0] <= ord(" "):  # as a TLS handshake begins, which has no blank line to wait for
        raise ProtocolError("it does not begin as HTTP does")
    if not (blank := _BLANK_LINE.search(buffer)):
        if len(buffer) > most_bytes:
            raise ProtocolError("its head is too long")
        return None
    text = bytes(buffer[: blank.end()])
    del buffer[: len(text)]
    return Head(text, of_request=of_request)


class Chunks:
    """A chunked body."""

    __slots__ = ("_chunk_ended", "_data", "_parser", "ended")

    def __init__(self) -> None:
        self.ended = self._chunk_ended = False
        self._data = b""
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True)
        self._parser.feed_data(_CHUNKED_HEAD)

    def take(self, buffer: bytearray) -> bytes:
        """As much of the next chunk as is in the buffer."""
        self._data, self._chunk_ended = b"", False
        while buffer and not (self._chunk_ended and (self._data or self.ended)):
            end = line.end() if (line := _LINE_END.search(buffer)) else len(buffer)
            try:
                self._parser.feed_data(buffer[:end])
            except httptools.HttpParserError as error:
                raise ProtocolError(str(error)) from None
            del buffer[:end]
        return self._data

    def on_body(self, data: bytes) -> None:
        self._data += data
        self._chunk_ended = False

    def on_chunk_complete(self) -> None:
        self._chunk_ended = True

    def on_message_complete(self) -> None:
        self.ended = True
