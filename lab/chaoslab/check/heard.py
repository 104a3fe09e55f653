"""One event of a stream, as the probes need to know it."""

import re
from dataclasses import dataclass

from chaoslab.target.api import TargetApi
from chaoslab.target.selector import EVENT_NAME, Answer, as_text
from chaoslab_clients.sse import ServerEvent

_WORDS = r"ping|pong|heart.?beat|beat|hb|keep.?alive|noop|connected|hello|open|welcome|subscribed"
_CHATTER = re.compile(rf'\W*({_WORDS})\W*|\{{.*"(type|event|kind)":\s*"({_WORDS})".*', re.I | re.S)


@dataclass(frozen=True)
class Heard:
    at: float
    name: str
    data: str
    state: str | None
    ends: bool  # even if the app does not listen to it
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
            ends=follow.end_of(state) is not None,
            listened=not follow.names or event.name in follow.names,
            cursor=cursor,
            moves_cursor=cursor != before,
        )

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
