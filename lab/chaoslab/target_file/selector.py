"""Picks one value out of an answer: from its JSON, or a header, its status or its event name."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError

from chaoslab.config.errors import Unexpected
from chaoslab_clients.http.messages import Response, Unreadable

STATUS, EVENT_NAME, EVENT_ID, HEADER = "http:status", "event:name", "event:id", "header:"


@dataclass(frozen=True)
class Answer:
    """What a selector reads from: a response, an event or a message."""

    content: bytes | str | None  # None if `document` has been given
    parts: dict[str, object] = field(default_factory=dict)  # by selector
    document: object = None

    @classmethod
    def of(cls, response: Response) -> "Answer":
        headers = {HEADER + name: value for name, value in response.headers.items()}
        return cls(response.body, {STATUS: response.status, **headers})

    def json(self) -> Any:
        """The content as JSON. An empty body is null, and event data that is not JSON a string."""
        if not self.content:
            return self.document
        try:
            return json.loads(self.content)
        except (ValueError, RecursionError):
            if isinstance(self.content, str):
                return self.content
            kind = "HTML" if self.content.lstrip().startswith(b"<") else "something else"
            raise Unreadable(f"the answer should be JSON, and is {kind}") from None


@dataclass(frozen=True)
class Selector:
    """A JMESPath expression, "header:Name", "http:status", "event:name" or "event:id"."""

    text: str

    @classmethod
    def read(cls, value: object, *others: str) -> "Selector":
        """Checks a typed selector. `others` are the forms besides JMESPath that its key allows."""
        forms = "".join(f', or "{form}{"Name" * (form == HEADER)}"' for form in others)
        expected = f'a JMESPath expression such as "job.id"{forms}'
        if not isinstance(value, str):
            raise Unexpected(value, expected)
        plain = re.sub(r"\s", "", value.lower())
        if plain in others or (HEADER in others and re.fullmatch(r"header:[\w.-]+", plain)):
            return cls(plain)
        try:
            jmespath.compile(value)
        except (JMESPathError, RecursionError):
            hint = ". Quote a name with a hyphen, as in '\"job-id\"'" if "-" in value else ""
            hint = ". Leave out the $." if value.startswith("$") else hint
            raise Unexpected(value, expected + hint) from None
        return cls(value.strip())

    @property
    def reads_body(self) -> bool:
        return not self.text.startswith(("http:", "event:", HEADER))

    @property
    def is_plain_path(self) -> bool:
        return bool(re.fullmatch(r"\w+(\.\w+)*", self.text))

    def select(self, answer: Answer) -> Any:
        if not self.reads_body:
            return answer.parts.get(self.text)
        try:
            return jmespath.search(self.text, answer.json())
        except JMESPathError as error:
            raise Unreadable(f"`{self.text}` cannot be applied to the answer: {error}") from None


def as_text(value: object) -> str:
    """A value as text, so that 200 and "200", or true and "true", are the same state or ID."""
    return value if isinstance(value, str) else json.dumps(value)
