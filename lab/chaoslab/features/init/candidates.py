"""Where a submit's answer may have the job's ID, and which routes may tell of that job."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import unquote

from chaoslab.features.init.draft import Table
from chaoslab.features.init.sample import Leaf, leaves, slot, words
from chaoslab.features.init.states import document_of, name_rank
from chaoslab.target_file import credentials
from chaoslab.target_file.selector import HEADER, Answer

JOB_ID = slot("job_id")
FIRST_EVENTS = 5  # of a stream, among which one may name its job
JOB_NOUN = (
    "job|task|run|operation|execution|prediction|export|import|render|batch|generation|workflow"
    "|event|process|build|report"
)
STREAM_WORD = re.compile(r"\b(stream|events?|sse|feed|subscribe|updates|watch|live)\b")
# Even a GET there may change the job, or fetch all of its result.
OFF_LIMITS = re.compile(
    r"\b(cancel|delete|remove|abort|stop|kill|terminate|purge|retry|restart|rerun|pause|suspend"
    r"|resume|rewind|approve|reject|confirm|send|logout|download|upload|webhook|callback|docs?)\b"
)
STATUS_WORD = re.compile(r"\b(status|state|self|get|poll\w*|monitor|location|progress|check)\b")
_LINK_HEADERS = ("operation-location", "azure-asyncoperation", "location", "content-location")
# These name what many jobs share.
_SHARED = re.compile(
    r"\b(user|account|owner|org|organi[sz]ation|tenant|project|workspace|team|customer|client|app"
    r"|model|version|trace|span|session|thread|context|assistant|agent|queue|worker|node|server"
    r"|template|region|parent|creator|by|api|error|input|params|config)\b"
)
_STREAM_TAILS = ("/events", "/stream", "/sse", "/feed", "/progress", "/updates")
_NUMBER = re.compile(r"seq|sequence( number| id)?|cursor|offset|index|number|n|(event )?id")
_CURSOR_NAMES = (
    "after", "starting_after", "since", "cursor", "last_event_id", "lastEventId", "offset", "from",
)  # fmt: skip
_ID = re.compile(r"[\w.:=@~|-][\w.:=@~|/-]{0,200}")
_NO_ID = re.compile(r"(.* )?(at|time|date|eta|count|position|progress|percent|code|size|jsonrpc)")


class Identifier(NamedTuple):
    """A value that may be the job's ID. A `rank` of 0 counts only if a route answers to it."""

    selector: str
    value: str
    rank: int
    name: str = ""
    is_linked: bool = False  # a link in the same answer ends in it
    is_confirmed: bool = False  # a route answered for it

    @property
    def is_sure(self) -> bool:
        return self.is_linked or self.is_confirmed


@dataclass
class Candidate:
    """A route that may tell of a job: the keys of its table, and why it was thought of."""

    keys: Table
    why: str
    is_stream: bool = False
    link: str = ""  # what its `url` selected
    is_submit: bool = False  # the submit's own stream, with no way back to it
    state: str = ""  # the selector that a document gives
    states: tuple[str, ...] = ()  # and the states that it lists
    captures: dict[str, str] = field(default_factory=dict)  # more IDs that its path needs


def links_in(answer: Answer, sent: str) -> list[Candidate]:
    """The URLs in an answer that may lead to the job's status or stream, likeliest first."""
    found = [
        (f"header:{name.title()}", "location", str(answer.parts[HEADER + name]))
        for name in _LINK_HEADERS
        if answer.parts.get(HEADER + name)
    ]
    document = document_of(answer)
    for leaf in leaves(document):
        if isinstance(leaf.value, str) and re.fullmatch(r"((https?|wss?):/)?/\S+", leaf.value):
            selector, name = _by_relation(document, leaf)
            found.append((selector, name, leaf.value))
    links = []
    for selector, name, link in found:
        tail = words(local_part(link).partition("?")[0].rstrip("/").rpartition("/")[2])
        is_stream = bool(STREAM_WORD.search(f"{name} {tail}"))
        is_named = is_stream or STATUS_WORD.search(f"{name} {tail}")
        is_plain = re.fullmatch(rf"(({JOB_NOUN}|data|result) )?(url|uri|href|link)", name)
        if (is_named or is_plain) and not OFF_LIMITS.search(f"{name} {tail}") and link not in sent:
            why = "a link in the submit's answer"
            links.append((not is_named, Candidate({"url": selector}, why, is_stream, link)))
    return [link for _, link in sorted(links, key=lambda pair: pair[0])][:6]


def _by_relation(document: Any, leaf: Leaf) -> tuple[str, str]:
    """A link's selector and name. In a list of links, its `rel` is both."""
    if len(leaf.path) > 2 and isinstance(leaf.path[-2], int):
        for step in leaf.path[:-1]:
            document = document[step]
        if isinstance(document, dict) and re.fullmatch(
            r"[\w-]+", rel := str(document.get("rel", ""))
        ):
            links, key = Leaf(leaf.path[:-2], None), Leaf(leaf.path[-1:], None)
            return f"{links.selector}[?rel == '{rel}'].{key.selector} | [0]", words(rel)
    return leaf.selector, leaf.full_name


def identifiers_in(answer: Answer, links: list[Candidate], resource: str) -> list[Identifier]:
    """What may be the job's ID, likeliest first. `resource` is the path that was submitted to."""
    document = document_of(answer)
    is_rpc = isinstance(document, dict) and "jsonrpc" in document
    found = [(e.selector, e) for e in leaves(document) if not (is_rpc and e.path == ("id",))]
    found += [
        (name, Leaf((name.removeprefix(f"{HEADER}x-").removeprefix(HEADER),), value))
        for name, value in answer.parts.items()
        if re.fullmatch(rf"{HEADER}(x-)?({JOB_NOUN})-id", name)
    ]
    own = {word.removesuffix("s") for word in words(resource.partition("?")[0]).split()[-1:]}
    nouns = "|".join([JOB_NOUN, *map(re.escape, own)])
    ends = [_last_name(link.link) for link in links]
    ids = []
    for selector, leaf in found:
        if (rank := _rank(leaf, nouns, own)) is not None:
            value = str(leaf.value)
            is_linked = value in ends and (rank > 0 or len(value) > 3)
            ids.append((len(leaf.path), Identifier(selector, value, rank, leaf.name, is_linked)))
    ids.sort(key=lambda pair: (not pair[1].is_linked, -pair[1].rank, pair[0]))
    return [each for _, each in ids[:3]]


def _rank(leaf: Leaf, nouns: str, own: set[str]) -> int | None:
    """How surely a field is the job's ID, from 0 to 3, or None if it cannot be."""
    value, name = str(leaf.value), leaf.name
    if type(leaf.value) not in (str, int) or not _ID.fullmatch(value) or "://" in value:
        return None
    is_later_item = any(step for step in leaf.path if isinstance(step, int))
    is_shared = any(word[0] not in own for word in _SHARED.finditer(leaf.full_name))
    if is_later_item or name_rank(name) or _NO_ID.fullmatch(name):
        return None
    if is_shared and not re.match(rf"({nouns}) ", name):
        return None
    if re.search(rf"\b({nouns})( ?(id|uid|uuid|sid)| (key|token|name|handle))$", leaf.full_name):
        return 2 if name.startswith("event") else 3
    if re.fullmatch("id|uid|uuid|guid|sid", name):
        return 2
    if name.endswith((" id", " uid", " uuid")):
        return 1
    is_coded = re.search(r"\d", value) and not credentials.names_a_secret(name)
    return 0 if is_coded or name in ("ticket", "token", "key") else None


def _last_name(link: str) -> str:
    """The last part of a URL that can be an ID: an earlier one names what holds the job."""
    path, _, query = local_part(link).partition("?")
    asked = re.findall(r"(?i)(?:^|&)\w*id=([^&]+)", query)
    parts = [part for part in [*path.split("/"), *asked] if re.search(r"\d", part)]
    return unquote(parts[-1]).removesuffix(".json") if parts else ""


def own_links(links: list[Candidate], ids: list[Identifier], resource: str) -> list[Candidate]:
    """The links that name one job. One that all jobs share would make them all look the same."""
    shared, named = set(re.split("[/?&=]", resource)), {each.value for each in ids}

    def names_a_job(part: str) -> bool:
        return part in named or not (part in shared or re.fullmatch(r"[a-z_.-]*|v\d\w*", part))

    parts = (re.split("[/?&=]", local_part(link.link)) for link in links)
    return [link for link, own in zip(links, parts, strict=True) if any(map(names_a_job, own))]


def in_stream(head: Answer, events: list[Answer], resource: str) -> tuple[Answer, list[Identifier]]:
    """What may be the job's ID in a submit's own stream, and the event or head that has it."""
    for content in [None, *(event.content for event in events[:FIRST_EVENTS])]:
        answer = Answer(content, head.parts)
        if ids := [each for each in identifiers_in(answer, [], resource) if each.rank > 1]:
            return answer, ids
    return Answer(None, head.parts), []


def likeliest(ids: list[Identifier], events: list[Answer] | None) -> Identifier | None:
    """The ID to guess where no route has confirmed one. `events` are a submit's own stream."""
    for each in ids:
        # An event's own number would be the same for every job.
        is_lasting = events is None or (
            len(each.value) >= 8 and sum(each.value in str(event.content) for event in events) > 1
        )
        if each.is_linked or each.rank > 2 or (each.rank > 1 and is_lasting):
            return each
    return None


def without_header(route: Candidate, job: Identifier | None, base: str) -> Candidate:
    """A header's link as a path under `base`, if the ID in the body is all that it says.

    An app then has no need of the header, so it is no fault if CORS hides it.
    """
    selector = route.keys.get("url", "")
    if not (
        job and job.is_linked and selector.startswith(HEADER) and route.link.startswith(f"{base}/")
    ):
        return route
    path = with_job_id(route.link.removeprefix(base), job.value)
    if JOB_ID not in path or re.search(r"\?|\d", re.sub(r"/v\d+\b", "", path)):
        return route
    query = f"?{route.keys['query']}" if "query" in route.keys else ""
    keys = {key: value for key, value in route.keys.items() if key not in ("url", "query")}
    why = f'from a header. If your app follows that, write url = "{selector}" instead'
    return replace(route, keys={"path": path + query} | keys, why=why, link="")


def local_part(url: str) -> str:
    """A URL's path and query."""
    return re.sub(r"^\w+://[^/?]*", "", url)


def not_followed(link: Candidate, problem: str) -> str:
    selector, table = link.keys["url"], "events" if link.is_stream else "status"
    return (
        f"`{selector}` was not followed: {problem}. If the job is there, list that origin, and "
        f'write url = "{selector}" in [{table}].'
    )


def with_job_id(text: str, job: str, mark: str = JOB_ID) -> str:
    """A path or a message with a slot where the job's ID last stands as a whole part."""
    parts = list(re.finditer(rf"(?<![\w.-]){re.escape(job)}(?![\w-]|\.\d)", text))
    return text[: parts[-1].start()] + mark + text[parts[-1].end() :] if parts else text


def conventional(path: str, job: Identifier, linked: list[str]) -> Iterator[Candidate]:
    """The usual places for a job's status and stream, given its submit's path and its links'."""
    path = path.partition("?")[0].rstrip("/")
    parent = path.rpartition("/")[0]
    root = found[0] if (found := re.match(r"(/api)?(/v\d\w*)?(?=/)", path)) else ""
    noun = job.name.rpartition(" ")[0].replace(" ", "-")
    homes = [link for link in linked if JOB_ID in link]
    if "\ufdd0operation" in path or "\ufdd0key" in path:
        homes.append(f"{parent}/{JOB_ID}")
    holders = [path, *([f"{root}/{noun}s", f"{root}/{noun}"] if noun else []), parent]
    holders += [root] if "/" in job.value else [f"{root}/jobs", f"{root}/tasks"]
    homes = list(dict.fromkeys(homes + [f"{holder}/{JOB_ID}" for holder in holders]))
    beside = list(dict.fromkeys([parent, path]))
    statuses = [*homes, *(f"{home}/status" for home in homes)]
    statuses += [
        f"{each}/{word}/{JOB_ID}" for word in ("status", "operations", "result") for each in beside
    ]
    statuses += [f"{each}/status?{job.name.replace(' ', '_') or 'id'}={JOB_ID}" for each in beside]
    yield from (Candidate({"path": each}, "a usual path") for each in statuses)
    for word in ("events", "stream", "progress"):
        yield from (
            Candidate({"path": f"{each}/{word}/{JOB_ID}"}, "a usual path", True) for each in beside
        )


def streams_beside(status: str) -> Iterator[Candidate]:
    """The usual places for a stream, given the path of the job's status."""
    home = status.partition("?")[0].rstrip("/").removesuffix("/status")
    tails = (*_STREAM_TAILS, "?stream=true", "")
    if JOB_ID in home:
        yield from (Candidate({"path": home + tail}, "a usual path", True) for tail in tails)


def streams_under(status: Candidate) -> Iterator[Candidate]:
    """The usual places for a stream, given only a link to the job's status."""
    url = {"url": status.keys["url"]}
    path, mark, query = status.link.partition("?")
    for tail in _STREAM_TAILS:
        link = path.rstrip("/") + tail + mark + query
        yield Candidate(url | {"append": tail}, "a usual path", True, link)
    yield Candidate(url, status.why, True, status.link)


def numbering(events: list[Answer]) -> tuple[str, list[int]] | None:
    """The field that numbers a stream's events, and its values."""
    series: dict[str, list[int]] = {}
    for event in events:
        for leaf in leaves(document_of(event), lists=False):
            if type(leaf.value) is int and _NUMBER.fullmatch(leaf.name):
                series.setdefault(leaf.selector, []).append(leaf.value)
    rising = (each for each in series.items() if len(each[1]) > 2 and each[1] == sorted({*each[1]}))
    return next(rising, None)


def resuming(route: Candidate, cursor: str) -> Iterator[Candidate]:
    """A stream's route with each of the usual parameters that say where to resume."""
    key = "path" if "path" in route.keys else "query"
    before = route.keys.get(key, "")
    joint = "&" if "?" in before or (key == "query" and before) else "?" if before else ""
    for name in _CURSOR_NAMES:
        keys = {key: f"{before}{joint}{name}={slot('cursor')}", "cursor": cursor}
        yield replace(route, keys=route.keys | keys)


def rpc_calls(path: str, method: str, job: Identifier) -> Iterator[Candidate]:
    """The JSON-RPC methods that usually stand beside one that starts a job. All only read."""
    calls = [("tasks/get", False), ("tasks/resubscribe", True)] if "/" in method else []
    if re.fullmatch(r"Send\w*Message", method):
        calls = [("GetTask", False), ("SubscribeToTask", True)]
    if scope := re.fullmatch(r"(.+[./])\w+", method):
        calls += [(scope[1] + verb, False) for verb in ("get", "status", "getStatus")]
    else:
        verb, *rest = words(method).split() or [""]
        names = [["get", *noun] for noun in (rest, ["job"], ["task"]) if noun]
        names += [[*name, "status"] for name in names] + [["get", "status"], ["status"]]
        names += [[*rest, "status"], [verb, "get"], [verb, "status"]]
        for parts in names:
            camel = parts[0] + "".join(map(str.title, parts[1:]))
            styled = camel[0].upper() + camel[1:] if method[:1].isupper() else camel
            calls.append(("_".join(parts) if "_" in method else styled, False))
    key = re.split(r"[.:]", job.selector)[-1].strip('"')
    shapes: list[Any] = [{name: JOB_ID} for name in dict.fromkeys([key, "id"]) if name != "result"]
    for name, is_stream in dict.fromkeys(calls):
        for params in (*shapes, [JOB_ID]) if name != method else ():
            body = {"jsonrpc": "2.0", "id": 1, "method": name, "params": params}
            yield Candidate({"path": path, "body": body}, "a usual method", is_stream)
