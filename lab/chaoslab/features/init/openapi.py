"""Finds the operation that starts a job in an OpenAPI 3 document, and the routes that follow it."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

import yaml

from chaoslab.config.errors import ConfigError, printable
from chaoslab.features.init import candidates
from chaoslab.features.init.candidates import JOB_ID, JOB_NOUN, Candidate, Identifier
from chaoslab.features.init.draft import TOP, Draft, Remark, guess
from chaoslab.features.init.examples import Choice, Document, Upload
from chaoslab.features.init.findings import Findings, Watch
from chaoslab.features.init.sample import FORM, MULTIPART, Sample, leaves, parse_json, slot, words
from chaoslab.features.init.states import document_of, meaning_of, name_rank
from chaoslab.features.init.streams import format_keys, stream_format
from chaoslab.features.init.submit import (
    draft_submit,
    no_submit,
    other_submits,
    varies_by_job,
    with_credentials,
)
from chaoslab.target_file.credentials import names_a_secret
from chaoslab.target_file.origins import is_loopback
from chaoslab.target_file.selector import HEADER, Answer, as_text

MOST_BYTES = 50_000_000
_PARAMETER = re.compile(r"\{([^{}]+)\}")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads YAML as OpenAPI asks: a date, `no` or `12:30` is text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [
            (tag, re.compile(rf"(?!(?i:yes|no|on|off)$|.*:)(?:{pattern.pattern})", pattern.flags))
            for tag, pattern in resolvers
            if not tag.endswith(("timestamp", "value"))
        ]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


@dataclass
class _Operation:
    """A method on a path, with the parameters that its path item adds."""

    document: Document
    method: str
    path: str
    spec: dict[str, Any]
    shared: list[Any]

    def __str__(self) -> str:
        return printable(f"{self.method} {self.path}")

    @property
    def parameters(self) -> list[dict[str, Any]]:
        return [
            self.document.follow(each)
            for each in [*self.shared, *(self.spec.get("parameters") or ())]
        ]

    @property
    def accepted(self) -> dict[str, Any]:
        """Its answers that mean success, by status, with 202 first."""
        responses = {str(code): each for code, each in (self.spec.get("responses") or {}).items()}
        codes = sorted((c for c in responses if re.match("2|303", c)), key=lambda c: c != "202")
        return {code: responses[code] for code in codes}

    @property
    def contents(self) -> dict[str, Any]:
        """Those answers' media, by type."""
        found = [self.document.follow(each).get("content") or {} for each in self.accepted.values()]
        return {kind: media for content in reversed(found) for kind, media in content.items()}

    @property
    def form(self) -> str | None:
        return next(filter(None, map(stream_format, self.contents)), None)

    def answer(self, *, of_stream: bool = False) -> Answer:
        """A made-up answer, with every field that the document gives it."""
        kinds = [
            k
            for k in self.contents
            if (stream_format(k) if of_stream else k.endswith(("json", "*/*")) or "json;" in k)
        ]
        data = self.document.of_media(self.contents[kinds[0]], whole=True) if kinds else None
        headers = (
            h
            for each in self.accepted.values()
            for h in self.document.follow(each).get("headers") or ()
        )
        return Answer(None, {HEADER + name.lower(): "/link" for name in headers}, data)


def parse_document(data: bytes) -> Any:
    """The data of a JSON or YAML text."""
    if (document := parse_json(data)) is not None:
        return document
    if data.lstrip().startswith(b"<"):
        raise ConfigError("this is HTML; give the document itself, which is often at /openapi.json")
    try:
        return yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"line {line}: it is neither JSON nor YAML ({error.problem})") from None
    except (yaml.YAMLError, ValueError):
        raise ConfigError("it is neither JSON nor YAML in UTF-8") from None


def draft_from_openapi(draft: Draft, data: Any, url: str | None, wanted: str | None) -> Findings:
    """Writes a document's submit into the draft, and gives what it says of the job."""
    with _well_formed():
        operations = _operations(data)
        submit = _choose(draft, operations, wanted)
        draft_submit(draft, _sample(draft, submit, _server(draft, submit, url)))
        for key in draft.tables["submit"].keys() & {"body", "form"}:
            remark = guess("made up from the document; choose a job of a few seconds")
            draft.remarks["submit", key] = remark
        return _findings(draft, submit, operations)


def _findings(draft: Draft, submit: _Operation, operations: list[_Operation]) -> Findings:
    answer, found = submit.answer(), Findings("the document")
    if (form := submit.form) and not answer.document:
        state, states = _state(submit.answer(of_stream=True))
        own = Candidate(format_keys(form), "", True, is_submit=True, state=state, states=states)
        return Findings(found.witness, streams=True, watches={"events": Watch(own)})
    routes, links = list(_routes(submit, operations, answer)), candidates.links_in(answer, "")
    found.job = candidates.likeliest(candidates.identifiers_in(answer, [], submit.path), None)
    if routes and not (found.job or links or answer.document):
        found.job = Identifier("job_id || task_id || id", "", 0)  # the answer has no schema
    for link in links:
        if same := next((each for each in routes if each.is_stream == link.is_stream), None):
            link.state, link.states = same.state, same.states
    for route in [*routes, *links] if found.job or not links else links:
        table = "events" if route.is_stream else "status"
        found.watches.setdefault(table, Watch(with_credentials(draft, route)))
    return found


def documented_routes(data: Any, path: str, answer: Answer) -> list[Candidate]:
    """The routes that a document has for the job of that answer, to a submit to `path`."""
    with _well_formed():
        operations, path = _operations(data), path.partition("?")[0]
        submits = [
            each
            for each in operations
            if each.method != "GET"
            and re.fullmatch("[^/]+".join(map(re.escape, _PARAMETER.split(each.path)[::2])), path)
        ]
        submit = min(submits, key=lambda each: each.path.count("{"), default=None)
        return list(_routes(submit, operations, answer)) if submit else []


@contextmanager
def _well_formed() -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError, KeyError, IndexError, ValueError, RecursionError) as error:
        raise ConfigError(
            f"a part of it does not have the form that OpenAPI 3 gives it ({error}); an OpenAPI "
            "validator can say where"
        ) from None


def _operations(data: Any) -> list[_Operation]:
    if isinstance(data, dict) and "swagger" in data:
        raise ConfigError("this is Swagger 2; convert it to OpenAPI 3, or use --curl")
    if not isinstance(data, dict) or not str(data.get("openapi", "")).startswith("3"):
        hint = "; for a HAR file, use --har" if isinstance(data, dict) and "log" in data else ""
        raise ConfigError(f"it is not OpenAPI 3, which starts with `openapi: 3`{hint}")
    if not isinstance(data.get("paths"), dict):
        raise ConfigError("it has no `paths`")
    document = Document(data)
    items = {path: document.follow(item) for path, item in data["paths"].items() if path[0] == "/"}
    return [
        _Operation(
            document,
            method.upper(),
            path,
            {"servers": item.get("servers")} | item[method],
            item.get("parameters") or [],
        )
        for path, item in items.items()
        for method in ("post", "put", "patch", "get")
        if item.get(method) is not None
    ]


def _choose(draft: Draft, operations: list[_Operation], wanted: str | None) -> _Operation:
    writes = [each for each in operations if each.method != "GET"]
    if wanted:
        exact = [
            each
            for each in writes
            if wanted in (each.path, str(each), each.spec.get("operationId"))
        ]
        writes = exact or [each for each in writes if wanted in each.path]
    if not writes:
        raise ConfigError(no_submit(wanted))
    reads = _by_parent(operations)
    scores, problems = {}, []
    for each in writes:
        try:
            scores[str(each)] = _likeness(each, reads)
        except ConfigError as error:  # a `$ref` to elsewhere matters only where it is needed
            scores[str(each)] = 4 * ("202" in each.accepted)
            problems.append(error)
    best = max(writes, key=lambda each: scores[str(each)])
    rivals = [
        name for name, score in scores.items() if score == scores[str(best)] and name != str(best)
    ]
    if scores[str(best)] < 3 and len(writes) > 1 and (rivals or scores[str(best)] < 2):
        names = ", ".join(sorted(scores, key=lambda name: -scores[name])[:8])
        raise (
            problems
            or [
                ConfigError(
                    f"nothing says which operation starts a job. Name it with --submit: {names}"
                )
            ]
        )[0]
    if rivals:
        draft.notes.append(other_submits(str(best), rivals))
    return best


def _by_parent(operations: list[_Operation]) -> dict[str, list[_Operation]]:
    """The GETs that take an ID, both by the path that stands before it and by its name."""
    found: dict[str, list[_Operation]] = {}
    for each in operations:
        if each.method == "GET" and "/{" in each.path:
            parent, _, rest = each.path.rpartition("/{")
            for key in (parent, words(rest.partition("}")[0])):
                found.setdefault(key, []).append(each)
    return found


def _likeness(submit: _Operation, by_parent: dict[str, list[_Operation]]) -> int:
    """How much an operation looks like one that starts a job."""
    last = words(submit.path.rstrip("/").rpartition("/")[2])
    if candidates.OFF_LIMITS.search(last) and last != "upload":
        return -1
    answer = submit.answer()
    ids = candidates.identifiers_in(answer, [], submit.path)
    keys = [submit.path.rstrip("/"), *(each.name for each in ids[:1] if " " in each.name)]
    reads = [each for key in keys for each in by_parent.get(key, [])[:5]]
    listed = {meaning_of(state) for each in reads for state in _state(each.answer())[1]}
    tails = (words(each.path.rpartition("}")[2]) for each in reads)
    can_follow = bool(reads or ids or candidates.links_in(answer, ""))
    return (
        (4 if can_follow else 1) * ("202" in submit.accepted)
        + 3 * bool(listed & {"succeeded", "failed"})
        + 3 * bool(submit.form)
        + 2 * (any(each.form for each in reads) or any(map(candidates.STREAM_WORD.search, tails)))
        + bool(reads)
        + 2 * bool(re.search(rf"\b({JOB_NOUN})s?$", last))
        - 2 * (submit.method != "POST")
    )


def _routes(
    submit: _Operation, operations: list[_Operation], answer: Answer
) -> Iterator[Candidate]:
    """The GETs that may tell of a submit's job, likeliest first."""
    home = submit.path.rstrip("/")
    given = {leaf.name: leaf.selector for leaf in leaves(document_of(answer)) if len(leaf.path) < 3}
    linked = {
        link.get("operationId")
        for each in submit.accepted.values()
        for link in map(
            submit.document.follow, (submit.document.follow(each).get("links") or {}).values()
        )
    } - {None}
    ranked = []
    for each in operations:
        names = _PARAMETER.findall(each.path)
        if each.method != "GET" or not names:
            continue
        before, _, after = each.path.rpartition(f"{{{names[-1]}}}")
        name, near = words(names[-1]), words(f"{before.rstrip('/').rpartition('/')[2]} {after}")
        rank = 4 * (each.spec.get("operationId") in linked) + 3 * (before.rstrip("/") == home)
        rank += (name in given and name != "id") + bool(
            re.search(rf"\b({JOB_NOUN})s?\b|status", f"{name} {near}")
        )
        is_stream = bool(candidates.STREAM_WORD.search(near))
        is_status = candidates.STATUS_WORD.search(near) or not after.strip("/")
        captures = {re.sub(r"\W", "_", n): given.get(words(n), "") for n in names[:-1]}
        if not rank or candidates.OFF_LIMITS.search(near) or not all(captures.values()):
            continue
        path = _PARAMETER.sub(lambda n: slot(re.sub(r"\W", "_", n[1])), before) + JOB_ID + after
        ranked.append((rank, is_stream, bool(is_status), path, captures, each))
    for _, is_stream, is_status, path, captures, each in sorted(
        ranked, key=lambda r: (-r[0], len(r[3]))
    )[:8]:
        form = each.form
        if is_status and not (is_stream or (form and len(each.contents) == 1)):
            state, states = _state(each.answer())
            yield Candidate(
                {"path": path}, "from the document", state=state, states=states, captures=captures
            )
        if form or is_stream:
            state, states = _state(each.answer(of_stream=True))
            yield Candidate(
                {"path": path} | format_keys(form or "sse"),
                "from the document",
                True,
                state=state,
                states=states,
                captures=captures,
            )


def _state(answer: Answer) -> tuple[str, tuple[str, ...]]:
    """The selector for the state in a made-up answer, and the states that are listed for it."""
    named = [
        e
        for e in leaves(answer.document, lists=False)
        if name_rank(e.name) > 1 and isinstance(e.value, str)
    ]
    best = max(
        named,
        key=lambda e: (isinstance(e.value, Choice), name_rank(e.name), -len(e.path)),
        default=None,
    )
    return (best.selector, getattr(best.value, "among", ())) if best else ("", ())


def _server(draft: Draft, submit: _Operation, url: str | None) -> str:
    """The API's URL. A document that was fetched does not get to name another origin."""
    found = []
    for server in submit.spec.get("servers") or submit.document.data.get("servers") or [{}]:
        text = str(server.get("url", "/"))
        for name, variable in (server.get("variables") or {}).items():
            text = text.replace(f"{{{name}}}", str(variable.get("default", "")))
        found.append(urlsplit(urljoin(url or "", text)))
    if url:
        own = urlsplit(url)
        best = max(found, key=lambda each: each.netloc == own.netloc)
        if best.netloc != own.netloc:
            draft.remarks[TOP, "base_url"] = Remark(
                "GUESS",
                f"where the document came from. It names {best.scheme}://{best.netloc.rpartition('@')[2]}",
            )
        return f"{own.scheme}://{own.netloc}{best.path.rstrip('/')}"
    best = max(found, key=lambda each: is_loopback(each.hostname or ""))
    if not (best.scheme and best.netloc):
        return draft.variables.declare(
            "url", "the API's address, such as http://127.0.0.1:8000"
        ) + ("/" + best.path.strip("/.")).rstrip("/")
    if len(found) > 1:
        draft.remarks[TOP, "base_url"] = Remark(
            "GUESS", f"one of the document's {len(found)} servers"
        )
    return f"{best.scheme}://{best.netloc}{best.path.rstrip('/')}"


def _sample(draft: Draft, submit: _Operation, server: str) -> Sample:
    document, path, query = submit.document, submit.path, []
    sample = Sample(submit.method, "", prefix=re.sub(r"^(\w+://)?[^/]*", "", server))
    for parameter in submit.parameters:
        name, place = parameter["name"], parameter.get("in")
        if not (parameter.get("required") or place == "path" or varies_by_job(name)):
            continue
        value = document.of_media(parameter)
        is_made_up = (
            place == "path" and not document.has_example(parameter) and not varies_by_job(name)
        )
        text = as_text(value) if place == "header" else quote(as_text(value), safe="")
        if is_made_up or (names_a_secret(name) and not varies_by_job(name)):
            text = draft.variables.declare(name, f"{name} in the {place}")
        if place == "path":
            path = path.replace(
                f"{{{name}}}",
                slot("operation") if varies_by_job(name) and submit.method == "PUT" else text,
            )
        elif place == "query":
            query.append(f"{quote(name)}={text}")
        else:
            sample.headers |= {name: text} if place == "header" else {"Cookie": f"{name}={text}"}
    query += _add_credentials(draft, submit, sample)
    sample.url = server + path + ("?" + "&".join(query) if query else "")
    content = document.follow(submit.spec.get("requestBody") or {}).get("content") or {}
    if kind := min(content, key=lambda each: ("json" not in each, each != FORM), default=None):
        data = document.of_media(content[kind])
        if kind in (FORM, MULTIPART) and isinstance(data, dict):
            for name, value in data.items():
                for each in value if isinstance(value, list) else [value]:
                    if isinstance(each, Upload):
                        sample.files[name] = "upload.bin"
                    else:
                        sample.fields.append((name, as_text(each)))
        else:
            sample.headers["Content-Type"], sample.body = kind, as_text(data)
    return sample


def _add_credentials(draft: Draft, submit: _Operation, sample: Sample) -> list[str]:
    """Adds headers for the first way to log in that is listed. Gives what goes in the query."""
    data, query = submit.document.data, []
    schemes = (data.get("components") or {}).get("securitySchemes") or {}
    for label in next(iter(submit.spec.get("security", data.get("security")) or ()), None) or ():
        scheme = submit.document.follow(schemes.get(label) or {})
        if scheme.get("type") == "apiKey":
            name, place = scheme["name"], scheme.get("in")
            mark = draft.variables.declare(name, f"{name} in the {place}")
            if place == "query":
                query.append(f"{quote(name)}={mark}")
            else:
                sample.headers |= (
                    {name: mark} if place == "header" else {"Cookie": f"{name}={mark}"}
                )
        elif str(scheme.get("scheme")).lower() == "basic":
            sample.headers["Authorization"] = draft.variables.for_login(None)
        else:
            mark = draft.variables.declare("token", "the Authorization header, after Bearer")
            sample.headers["Authorization"] = f"Bearer {mark}"
    return query
