"""One event of a stream, as the probes need to know it."""

import re
from dataclasses import dataclass

from chaoslab.target.api import TargetApi
from chaoslab.target.selector import EVENT_NAME, Answer, as_text
from chaoslab_clients.http.sse import ServerEvent
from chaoslab_clients.platform import EndState

_WORDS = r"ping|pong|heart.?beat|beat|hb|keep.?alive|noop|connected|hello|open|welcome|subscribed"
_CHATTER = re.compile(rf'\W*({_WORDS})\W*|\{{.*"(type|event|kind)":\s*"({_WORDS})".*', re.I | re.S)
_ERROR = re.compile(
    r'error(?!\w*"\s*:\s*(null|false|0|""|\[\]|\{\}))|not.?found|no such|invalid|expired', re.I
)


@dataclass(frozen=True)
class Heard:
    """An event, and when it arrived."""

    at: float
    name: str
    data: str
    state: str | None
    end: EndState | None  # even if the app does not listen to it
    listened: bool
    cursor: str | None  # where an app would resume after it
    moves_cursor: bool

    @classmethod
    def read(cls, api: TargetApi, event: ServerEvent, at: float, before: str | None) -> "Heard":
        follow, update = api.target.routes["events"], api.read_event(event)
        state = follow.state.select(Answer(event.data, {EVENT_NAME: event.name}))
        cursor = (update and update.cursor) or before
        return cls(
            at,
            event.name,
            event.data,
            state=None if state is None else as_text(state),
            end=follow.end_of(state),
            listened=not follow.names or event.name in follow.names,
            cursor=cursor,
            moves_cursor=cursor != before,
        )

    @property
    def ends(self) -> bool:
        return self.end is not None

    @property
    def is_error(self) -> bool:
        """Whether it reads as the server's complaint. A field such as `"error": null` does not."""
        return bool(_ERROR.search(f"{self.name} {self.data[:300]}"))

    @property
    def is_news(self) -> bool:
        """Heartbeats and greetings belong to a connection, so nobody can miss one."""
        chatter = _CHATTER.fullmatch(self.name) or _CHATTER.fullmatch(self.data[:200])
        return self.listened and (self.ends or not chatter)

    @property
    def content(self) -> tuple[str, str]:
        return self.name, self.data

    @property
    def mark(self) -> tuple[str | None, str]:
        """A snapshot may borrow the ID of an event with another name."""
        return self.cursor, self.name

    @property
    def shape(self) -> tuple[str, str]:
        return self.name, re.sub(r"[\d.]+", "0", self.data)
