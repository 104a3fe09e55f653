"""A target as the clients see it: its requests, and what its answers mean. It does no I/O."""

from chaoslab.target.model import TABLES, Target
from chaoslab.target.requests import TargetRequests
from chaoslab.target.selector import EVENT_ID, EVENT_NAME, STATUS, Answer, Selector, as_text
from chaoslab_clients.api import Job, Route, Update
from chaoslab_clients.messages import Response, Unreadable, resolve
from chaoslab_clients.sse import ServerEvent

_STATES_KEPT = 8


class TargetApi(TargetRequests):
    def __init__(self, target: Target, salt: str) -> None:
        super().__init__(target, salt)
        # The last few, to say why no end was recognised. None is a `state` that matched nothing.
        self.states_seen: dict[Route, dict[str | None, None]] = {route: {} for route in TABLES}

    def is_answer(self, route: Route, status: int) -> bool:
        if route == "submit":
            return 200 <= status < 300 or status == 303
        follow = self.target.routes[route]
        is_state = follow.state.text == STATUS and follow.end_of(status) is not None
        return 200 <= status < 300 or is_state or (route, status) == ("poll", 304)

    def read_job(self, response: Response) -> Job:
        answer, selector = Answer.of(response), self.target.submit.job_id
        job = selector.select(answer)
        if isinstance(job, bool) or not isinstance(job, str | int | float) or job == "":
            found = "matched nothing" if job in (None, "") else "is not a string or a number"
            raise Unreadable(f"`job_id` in [submit] ({selector.text}) {found}")
        links = {}
        for route, follow in self.target.routes.items():
            if follow.url:
                link = follow.url.select(answer)
                if not isinstance(link, str) or not link:
                    raise Unreadable(
                        f"`url` in [{TABLES[route]}] ({follow.url.text}) matched no URL"
                    )
                links[str(route)] = "".join(resolve(link, response.request, self.target.origins))
        return Job(_clean(as_text(job), "the job's ID"), links)

    def read_status(self, response: Response) -> Update:
        follow, answer = self.target.routes["status"], Answer.of(response)
        update = self._read("status", answer)
        # A flag such as `done` may be absent until the end; a named state is always there.
        if update is None and follow.state.is_plain_path and "true" not in follow.succeeded:
            raise Unreadable(
                f"`state` in [status] ({follow.state.text}) matched nothing. If it is absent "
                f"while a job runs, write \"{follow.state.text} || 'running'\""
            )
        return update or Update(None)

    def read_event(self, event: ServerEvent) -> Update | None:
        follow = self.target.routes["events"]
        parts: dict[str, object] = {EVENT_NAME: event.name, EVENT_ID: event.last_event_id or None}
        # EventSource moves its ID on even for an event that the page does not listen to.
        if follow.names and event.name not in follow.names:
            by_id = follow.cursor == Selector(EVENT_ID)
            return Update(None, _cursor(parts[EVENT_ID])) if by_id else None
        return self._read("events", Answer(event.data, parts))

    def read_long_poll(self, response: Response) -> list[Update]:
        follow, answer = self.target.routes["poll"], Answer.of(response)
        answers = [answer] if response.body or not follow.state.reads_body else []
        if follow.items and answers:
            items = follow.items.select(answer)
            items = items if isinstance(items, list) else [items]
            answers = [Answer(None, answer.parts, item) for item in items]
        updates = [update for each in answers if (update := self._read("poll", each))]
        # The cursor may stand beside the list, and not in each of its events.
        if follow.items and follow.cursor and (cursor := _cursor(follow.cursor.select(answer))):
            updates.append(Update(None, cursor))
        return updates

    def read_message(self, text: str) -> Update | None:
        return self._read("socket", Answer(text))

    def _read(self, route: Route, answer: Answer) -> Update | None:
        follow, seen = self.target.routes[route], self.states_seen[route]
        state = follow.state.select(answer)
        seen[None if state is None else self.target.redact.excerpt(as_text(state), 60)] = None
        if len(seen) > _STATES_KEPT:
            del seen[next(iter(seen))]
        cursor = _cursor(follow.cursor.select(answer)) if follow.cursor else None
        return None if state is None and cursor is None else Update(follow.end_of(state), cursor)

    def describe_states(self, route: Route) -> str:
        """Why no end was recognised on a route, and what to change."""
        follow, table = self.target.routes[route], TABLES[route]
        seen = [f'"{state}"' for state in self.states_seen[route] if state is not None]
        if not seen:
            return f"`state` in [{table}] ({follow.state.text}) matched nothing"
        return (
            f"`state` in [{table}] ({follow.state.text}) was {', '.join(seen)}; if one of those "
            "is an end, add it to `succeeded` or `failed`"
        )


def _cursor(value: object) -> str | None:
    return None if value is None else _clean(as_text(value), "a cursor")


def _clean(text: str, what: str) -> str:
    """It will go into URLs and headers."""
    if not text.isprintable():
        raise Unreadable(f"{what} has a control character")
    return text.strip()
