"""One user of a target: the set-up steps, the values that they capture, and the cookies.

A request holds a marker for each captured value, which is filled in only as it is sent. So it can
be built before the login, be sent again after a new one, and be shown without a secret.
"""

import json
import re
from collections.abc import Callable
from contextlib import closing
from copy import copy
from dataclasses import replace
from urllib.parse import quote

import trio

from chaoslab.gateway import ABOUT_HEADER
from chaoslab.target_file.cookies import CookieJar
from chaoslab.target_file.credentials import names_an_id
from chaoslab.target_file.model import Target
from chaoslab.target_file.redactor import COOKIE
from chaoslab.target_file.requests import FORM, build_request
from chaoslab.target_file.selector import Answer, as_text
from chaoslab_clients.http.client import Send
from chaoslab_clients.http.messages import (
    MAX_BODY_BYTES,
    Request,
    Response,
    SetupFailed,
    TooLarge,
    Unreadable,
    is_event_stream,
    media_type,
)
from chaoslab_clients.http.sse import SseParser

_MARKER = re.compile(r"~chaoslab\.(\w+)~")  # no encoding of a URL, a form or JSON changes it
_LONGEST_VALUE = 16 << 10
_SHORTEST_SECRET_COOKIE = 8  # a shorter one is a setting, and hiding it would garble IDs


class TargetAccount:
    """What one device, or the lab, is known by. With `tagged`, the gateway is told of each step."""

    def __init__(self, target: Target, salt: str, user: int, *, tagged: bool = False) -> None:
        own = target.users[user % len(target.users)] if target.users else {}
        markers = {name: f"~chaoslab.{name}~" for step in target.setup for name in step.capture}
        # For any template of the file.
        self.values = {**target.variables, "user": f"chaoslab-{salt}-u{user}", **own, **markers}
        self.version = 0  # how often its set-up has been gone through
        self.ran_setup = False  # itself, as against having watched another do so
        self._target, self._tagged = target, tagged
        self._captured: dict[str, str] = {}
        self._jar = CookieJar()
        self._is_ready = not target.setup
        self._turn = trio.Lock()
        self._source: tuple[TargetAccount, int] | None = None  # and its version when copied

    async def set_up(self, send: Send) -> None:
        if self._is_ready:
            return
        async with self._turn:
            if self._is_ready:
                return
            if self._source and self._source[0].version > self._source[1]:
                self._copy_from(self._source[0])  # a login of the lab's own might end the app's
                return
            self.ran_setup = True
            for number in range(len(self._target.setup)):
                with closing(await send(self._request(number))) as response:
                    answer = StepAnswer(response.head)
                    while not answer.is_whole:
                        answer.add(await response.read())
                self.take(number, answer)

    def expire(self, version: int, status: int) -> bool:
        has_expired = any(status in (401, *step.again_on) for step in self._target.setup)
        if has_expired and version == self.version:
            self._is_ready = False
        return has_expired

    def signed(self, request: Request) -> Request:
        if self._captured:
            request = self._filled(request)
        if cookies := self._jar.header_for(request):
            others = {k: v for k, v in request.credentials.items() if k.lower() != "cookie"}
            typed = [v for k, v in request.credentials.items() if k not in others]
            names = {pair.partition("=")[0] for pair in cookies.split("; ")}
            pairs = (pair.strip() for line in typed for pair in line.split(";"))
            kept = [pair for pair in pairs if pair.partition("=")[0] not in names]
            return replace(request, credentials=others | {"Cookie": "; ".join([*kept, cookies])})
        return request

    def filled(self, text: str) -> str:
        return self._fill(text, _in_json if '"' in text else str)

    def heard(self, head: Response) -> None:
        for value in self._jar.keep(head).values():
            if len(value) >= _SHORTEST_SECRET_COOKIE:
                self._target.redact.learn(value.strip('"'), COOKIE)

    def take(self, number: int, answer: "StepAnswer") -> None:
        """Takes in the answer to a step. Raises SetupFailed."""
        step, head = self._target.setup[number], answer.head
        title = f"[[setup]] number {number + 1}"
        # A login often redirects, and a sign-up that is made again conflicts.
        fine = head.status // 100 == 2 or head.status in (302, 303)
        if not (fine or (head.status == 409 and not step.capture)):
            raise SetupFailed(f"{title} answered {head.status}", replace(head, body=answer.body))
        for name, selector in step.capture.items():
            # The answer is never quoted: it holds the very secret that was not found.
            where = f"{title}: `{name}` ({selector.text})"
            try:
                value = selector.select(answer.content)
            except Unreadable:
                raise SetupFailed(f"{where} cannot be read: is the answer JSON?", head) from None
            if isinstance(value, bool) or not isinstance(value, str | int | float) or value == "":
                raise SetupFailed(f"{where} matched no text or number in the answer", head)
            text = as_text(value).strip()
            if not text.isprintable() or len(text) > _LONGEST_VALUE:
                raise SetupFailed(f"{where} has a control character, or is over 16 KiB", head)
            self._captured[name] = text
            self._target.redact.learn(text, f"[{name}]", in_parts=not names_an_id(name))
        if number == len(self._target.setup) - 1:
            self._is_ready, self.version = True, self.version + 1

    def copied(self, cookies_sent: str = "") -> "TargetAccount":
        """The account as it is now, to ask about one job. It takes up this one's later logins."""
        twin = copy(self)
        twin._turn = trio.Lock()
        twin._copy_from(self, cookies_sent)
        return twin

    def _copy_from(self, source: "TargetAccount", cookies_sent: str = "") -> None:
        self._captured, self._jar = dict(source._captured), source._jar.copied(cookies_sent)
        self._source, self._is_ready = (source, source.version), source._is_ready
        self.version, self.ran_setup = self.version + 1, False

    def _request(self, number: int) -> Request:
        steps = self._target.setup
        earlier = {name for step in steps[:number] for name in step.capture}
        unknown = {name: None for step in steps for name in step.capture if name not in earlier}
        tag = {ABOUT_HEADER: f"setup {number}"} if self._tagged else {}
        return build_request(self._target, steps[number], self.values | unknown, tag)

    def _filled(self, request: Request) -> Request:
        path, mark, query = request.target.partition("?")
        path = self._fill(path, lambda text: quote(text, safe="/:"))
        kinds = (text for name, text in request.header_pairs if name.lower() == b"content-type")
        kind = media_type(next(kinds, b"").decode())
        escape = _in_json if "json" in kind else _in_query if kind == FORM else str
        body = self._fill(request.body.decode(errors="surrogateescape"), escape)
        return replace(
            request,
            target=path + mark + self._fill(query, _in_query),
            credentials={name: self._fill(text, str) for name, text in request.credentials.items()},
            body=body.encode(errors="surrogateescape"),
        )

    def _fill(self, text: str, escape: Callable[[str], str]) -> str:
        return _MARKER.sub(lambda found: escape(self._captured.get(found[1], found[0])), text)


class StepAnswer:
    """Collects the answer to a set-up step. Of a stream, that is its first event with data."""

    def __init__(self, head: Response) -> None:
        self.head = head
        self.is_whole = False
        self._body = bytearray()
        self._events = SseParser() if is_event_stream(head) else None

    @property
    def body(self) -> bytes:
        return bytes(self._body)

    @property
    def content(self) -> Answer:
        return Answer.of(replace(self.head, body=self.body))

    def add(self, data: bytes) -> None:
        """Takes more of the decoded body, and b"" at its end. Raises Unreadable."""
        parts = [e.data.encode() for e in self._events.feed(data)] if self._events else [data]
        self._body += next(filter(None, parts), b"")
        self.is_whole = not data or bool(self._events and self._body)
        if len(self._body) > MAX_BODY_BYTES:
            raise TooLarge("the answer is longer than 1 MiB")


def _in_json(text: str) -> str:
    return json.dumps(text)[1:-1]


def _in_query(text: str) -> str:
    return quote(text, safe="")
