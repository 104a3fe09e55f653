"""An open response, read as a job's events."""

from chaoslab_clients.api import JobApi, JobHandle
from chaoslab_clients.http.connection import OpenResponse
from chaoslab_clients.http.messages import MAX_BODY_BYTES, TooLarge, Unreadable
from chaoslab_clients.http.sse import ServerEvent

_EVENT_BYTES = 64  # what even an empty one costs to keep


class EventStream:
    """The answer of the events route, or of a submit that streams. It must be closed."""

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
        unread, self.unread = self.unread, []
        return unread or await self._read_on()

    async def read_job(self) -> JobHandle:
        """Reads a submit's stream until that names its job. Raises Unreadable if it never does."""
        api, size = self._api, 0
        if not api.is_stream(self.head):
            raise Unreadable("the answer is not a stream of the kind that the app reads")
        job = api.find_job(self.head, None)
        while job is None:
            if (events := await self._read_on()) is None:
                raise Unreadable("the stream ended before any event had named the job")
            self.unread += events
            job = next(filter(None, (api.find_job(self.head, each) for each in events)), None)
            size += sum(len(each.data) + _EVENT_BYTES for each in events)
            if job is None and size > MAX_BODY_BYTES:
                raise TooLarge("no event in the stream's first 1 MiB names the job")
        return job

    async def _read_on(self) -> list[ServerEvent] | None:
        if self._ended:
            return None
        chunk = await self._response.read()
        self._ended = not chunk
        events = self.parser.feed(chunk)
        return events if events or chunk else None
