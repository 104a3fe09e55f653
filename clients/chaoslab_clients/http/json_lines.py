"""Parsers that give JSON lines, or one whole JSON answer, as the events of a stream. No I/O."""

from chaoslab_clients.http.messages import MAX_BODY_BYTES, TooLarge
from chaoslab_clients.http.sse import ServerEvent

_AROUND = "\ufeff\x1e \t\r\n"  # `application/json-seq` starts each line with a record separator


class JsonParser:
    """Parses one response: each line is an event, or without `lines`, the whole body is.

    A blank line is a heartbeat, with no data. Feed it b"" only if the body has ended properly.
    """

    retry_ms: int | None = None

    def __init__(self, *, lines: bool) -> None:
        self._lines = lines
        self._rest = bytearray()

    def feed(self, chunk: bytes) -> list[ServerEvent]:
        self._rest += chunk
        whole: list[bytearray] = []
        if not chunk and self._rest:
            whole, self._rest = [self._rest], bytearray()
        elif self._lines and b"\n" in chunk:
            *whole, self._rest = self._rest.split(b"\n")
        if len(self._rest) > MAX_BODY_BYTES:
            raise TooLarge("a line or an event is longer than 1 MiB")
        texts = (each.decode(errors="replace").strip(_AROUND) for each in whole)
        return [ServerEvent("message", text, "") for text in texts]
