"""An open response, read as a job's events."""

from chaoslab_clients.api import JobApi, JobHandle
from chaoslab_clients.http.connection import OpenResponse
from chaoslab_clients.http.messages import MAX_BODY_BYTES, TooLarge, Unreadable
from chaoslab_clients.http.sse import ServerEvent

_EVENT_BYTES = 64  # what even an empty one costs to keep


class EventStream:
    """The answer of the events route, or of a submit that streams. It must be closed."""

    __slots__ = ("_api", "_ended", "_response", "head", "parser", "unread")

    def __init__(self, api: JobApi, response: OpenResponse) -> None:
        self.head = response.head
        self.parser = api.parser(response.head)
        self.unread: list[ServerEvent] = []  # those that `read_job` went through
        self._api, self._response = api, response
        self._ended = False

    def close(self) -> None:
        self._response.close()

    async def read(self) -> list[ServerEvent] | None:
        """The events of the next chunk, or None once it has ended properly. A cut raises."""
        if self.unread:
            unread, self.unread = self.unread, []
            return unread
        return None if self._ended else self._parse(await self._response.read())

    async def read_job(self) -> JobHandle:
        """Reads a submit's stream until that names its job. Raises Unreadable if it never does."""
        api, size = self._api, 0
        if not api.is_stream(self.head):
            raise Unreadable("the answer is not a stream of the kind that the app reads")
        job = api.find_job(self.head, None)
        while job is None:
            if self._ended or (events := self._parse(await self._response.read())) is None:
                raise Unreadable("the stream ended before any event had named the job")
            self.unread += events
            job = next(filter(None, (api.find_job(self.head, each) for each in events)), None)
            size += sum(len(each.data) + _EVENT_BYTES for each in events)
            if job is None and size > MAX_BODY_BYTES:
                raise TooLarge("no event in the stream's first 1 MiB names the job")
        return job

    def _parse(self, chunk: bytes) -> list[ServerEvent] | None:
        self._ended = not chunk
        events = self.parser.feed(chunk)
        return events if events or chunk else None
