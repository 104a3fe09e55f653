"""A target as the clients see it: its requests, and what its answers mean. It does no I/O."""

import hashlib
import re
import uuid
from collections.abc import Iterator

from chaoslab.target.model import TABLES, Target
from chaoslab.target.requests import TargetRequests
from chaoslab.target.selector import EVENT_ID, EVENT_NAME, STATUS, Answer, Selector, as_text
from chaoslab_clients.api import Job, Route, Submission, Update
from chaoslab_clients.http.messages import MAX_BODY_BYTES, Request, Response, Unreadable, resolve
from chaoslab_clients.http.sse import ServerEvent

_STATES_KEPT = 8
# Keys and operations' names, as `TargetRequests` writes them.
_OWN_NAMES = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|chaoslab-[0-9a-z-]+")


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

    def echoes(self, job: Job, operation: str, key: str | None) -> bool:
        """Whether the ID comes from what was sent, and so would be the same for a second job."""
        return self.is_echo(job, self.submit(Submission(operation, {}), key))

    def is_echo(self, job: Job, submit: Request) -> bool:
        """The same, given the submit. Hashes of the key, or of the operation's name, count too."""
        sent = b" ".join(
            [submit.target.encode(), *(v for _, v in submit.header_pairs), submit.body]
        )
        fixed = " ".join([self.target.source, *self.target.variables.values()])
        found = _OWN_NAMES.findall(sent[:MAX_BODY_BYTES].decode(errors="replace"))
        return any(is_made_from(job.id, name) for name in found if name not in fixed)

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


def is_made_from(job: str, name: str) -> bool:
    """Whether a job's ID holds a key or another name that was sent, or a hash of it."""
    if re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", job):
        return True
    # A shorter form would be found inside an ID by chance.
    return any(len(form) >= 8 and form in _squeezed(job) for form in _forms(name))


def _squeezed(text: str) -> str:
    return re.sub(r"[\W_]", "", text.lower())


def _forms(name: str) -> Iterator[str]:
    """How a name usually looks inside an ID that is made from it."""
    yield _squeezed(name)
    spaces = (uuid.NAMESPACE_DNS, uuid.NAMESPACE_URL, uuid.NAMESPACE_OID)
    yield from (uuid.uuid5(space, name).hex for space in spaces)
    for algorithm in ("md5", "sha1", "sha256"):
        yield hashlib.new(algorithm, name.encode(), usedforsecurity=False).hexdigest()[:8]
    if re.match(r"[0-9a-f]{8}-", name):
        yield name[:8]


def _cursor(value: object) -> str | None:
    return None if value is None else _clean(as_text(value), "a cursor")


def _clean(text: str, what: str) -> str:
    """It will go into URLs and headers."""
    if not text.isprintable():
        raise Unreadable(f"{what} has a control character")
    return text.strip()
