"""Reads a HAR file, which is a browser's recording of its requests."""

import base64
import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from chaoslab.config.errors import ConfigError
from chaoslab.features.init.candidates import local_part
from chaoslab.features.init.sample import Sample, read_file
from chaoslab.features.init.streams import event_reader, stream_format
from chaoslab.target_file.selector import EVENT_ID, EVENT_NAME, HEADER, STATUS, Answer
from chaoslab_clients.http.messages import Unreadable, split_url

MOST_BYTES = 300_000_000


class _Pair(msgspec.Struct, rename="camel"):
    name: str = ""
    value: str | None = ""
    file_name: str | None = None


class _Content(msgspec.Struct, rename="camel"):
    mime_type: str | None = ""
    text: str | None = ""
    encoding: str | None = ""
    params: list[_Pair] | None = None


class _Request(msgspec.Struct, rename="camel"):
    method: str
    url: str
    headers: list[_Pair] = []
    post_data: _Content | None = None


class _Response(msgspec.Struct):
    status: int | None = 0
    headers: list[_Pair] = []
    content: _Content | None = None


class _Message(msgspec.Struct, rename="camel"):
    type: str = ""
    data: str = ""
    event_name: str = ""
    event_id: str = ""


class Entry(msgspec.Struct, rename="camel", dict=True):
    """One exchange of a recording. Chrome adds the messages of sockets and streams."""

    request: _Request
    response: _Response | None = None
    started_date_time: str = ""
    messages: list[_Message] | None = msgspec.field(name="_webSocketMessages", default=None)
    events: list[_Message] | None = msgspec.field(name="_eventSourceMessages", default=None)

    @property
    def status(self) -> int:
        return (self.response and self.response.status) or 0

    @cached_property
    def origin(self) -> str:
        with suppress(ValueError):
            return split_url(re.sub(r"//[^/@]*@", "//", self.request.url, count=1))[0]
        return ""

    @property
    def sent(self) -> str:
        """Its body, or the messages that it sent."""
        said = [each.data for each in self.messages or () if each.type == "send"]
        return "\n".join(said) or (self.request.post_data and self.request.post_data.text) or ""

    @cached_property
    def answer(self) -> Answer:
        response = self.response or _Response()
        content = response.content or _Content()
        parts: dict[str, object] = {
            STATUS: self.status,
            HEADER + "content-type": content.mime_type or "",
        }
        parts |= {HEADER + each.name.lower(): each.value or "" for each in response.headers}
        body = (content.text or "").encode(errors="replace")
        if content.encoding == "base64":
            with suppress(ValueError):
                body = base64.b64decode(body)
        return Answer(body, parts)

    @property
    def form(self) -> str | None:
        return stream_format(str(self.answer.parts[HEADER + "content-type"]))

    @property
    def table(self) -> str:
        is_socket = self.status == 101 or self.request.url.startswith("ws")
        return "websocket" if is_socket else "events" if self.form else "status"

    @property
    def target(self) -> str:
        return local_part(self.request.url)

    @property
    def method(self) -> str:
        return self.request.method.upper()

    @property
    def cookies_set(self) -> list[str]:
        """Each as name=value."""
        headers = self.response.headers if self.response else ()
        lines = (each.value or "" for each in headers if each.name.lower() == "set-cookie")
        return [line.partition(";")[0] for text in lines for line in text.splitlines()]

    def answers(self) -> list[Answer]:
        """What it was told: one answer, or the events of a stream or a socket."""
        if self.table == "status":
            return [self.answer]
        if self.table == "websocket":
            return [Answer(each.data) for each in self.messages or () if each.type == "receive"]
        if self.events:
            return [
                Answer(e.data, {EVENT_NAME: e.event_name, EVENT_ID: e.event_id})
                for e in self.events
            ]
        read, content = event_reader(self.form or ""), self.answer.content
        with suppress(Unreadable):
            return read(content) + read(b"") if isinstance(content, bytes) else []
        return []

    def sample(self) -> Sample:
        request, posted = self.request, self.request.post_data or _Content()
        sample = Sample(
            request.method.upper(), request.url.partition("#")[0], body=posted.text or None
        )
        for header in request.headers:
            name = next(
                (n for n in sample.headers if n.lower() == header.name.lower()), header.name
            )
            known = [sample.headers[name]] if name in sample.headers else []
            joint = "; " if name.lower() == "cookie" else ", "
            sample.headers[name] = joint.join([*known, header.value or ""])
        if posted.mime_type and not sample.header("content-type"):
            sample.headers["Content-Type"] = posted.mime_type
        for each in () if sample.body else posted.params or ():
            if each.file_name:
                sample.files[each.name] = Path(each.file_name).name
            else:
                sample.fields.append((each.name, each.value or ""))
        sample.split_multipart()
        return sample


class _Log(msgspec.Struct):
    entries: list[Entry]


class _Har(msgspec.Struct):
    log: _Log


def read_har(path: Path) -> list[Entry]:
    """A recording's HTTP and WebSocket exchanges, in the order of their starts."""
    try:
        # Unlike msgspec, json takes the half characters that browsers leave in binary bodies.
        entries = msgspec.convert(json.loads(_text(path)), _Har, strict=False).log.entries
        return sorted((e for e in entries if e.origin), key=lambda e: e.started_date_time)
    except json.JSONDecodeError as error:
        is_cut = error.pos >= len(error.doc.rstrip()) or "Unterminated" in error.msg
        problem = f"line {error.lineno}: it is {'cut short' if is_cut else 'not JSON'}"
        problem = problem if error.doc.strip() else "it is empty"
    except (msgspec.ValidationError, RecursionError, ValueError) as error:
        problem = f"it is JSON, but not HAR ({error})"
    raise ConfigError(f"{problem}. Save a HAR file from the Network tab of a browser's tools")


def _text(path: Path) -> str:
    data = read_file(path, MOST_BYTES)
    if data.startswith((b"PK", b"\x1f\x8b")):
        raise ConfigError("this is an archive; unpack it, and give the .har file inside")
    return data.decode(json.detect_encoding(data), "replace")
