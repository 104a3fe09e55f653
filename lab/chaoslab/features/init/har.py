"""Finds a job in a recording: the request that started it, and those that followed it."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote, unquote, urljoin

from chaoslab.config.errors import ConfigError
from chaoslab.features.init import candidates
from chaoslab.features.init.candidates import JOB_ID, Candidate, Identifier, local_part, with_job_id
from chaoslab.features.init.draft import Draft, Remark, Table
from chaoslab.features.init.findings import Findings, Watch
from chaoslab.features.init.har_file import Entry, read_har
from chaoslab.features.init.sample import Sample, leaves, parse_json, slot, words
from chaoslab.features.init.states import document_of
from chaoslab.features.init.streams import format_keys
from chaoslab.features.init.submit import (
    as_toml,
    draft_submit,
    make_fresh,
    no_submit,
    other_submits,
    read_body,
)
from chaoslab_clients.http.messages import MAX_BODY_BYTES, says_it_acted, split_url

_CACHE_BUSTER = re.compile(r"(_|t|ts|timestamp|nocache|rand|cb)=[\d.]+")
_TOKEN = re.compile(r"[\w.~-]+")
# From each end of a recording: of the requests about one job, and of those to one route.
_MOST_LATER, _MOST_ALIKE = 200, 10


def draft_from_har(draft: Draft, path: Path, wanted: str | None) -> Findings:
    """Writes a recording's submit into the draft, and gives what it shows of the job."""
    entries = read_har(path)
    trace = _choose(draft, entries, wanted)
    sample, found, origin = trace.submit.sample(), trace.found, trace.submit.origin
    _draft_login(draft, sample, [each for each in entries[: trace.index] if each.origin == origin])
    draft_submit(draft, sample)
    if found.job:
        make_fresh(draft, found.job)
    for table, watch in list(found.watches.items()):
        watch.route = candidates.without_header(watch.route, found.job, origin)
        keys, link = watch.route.keys, watch.route.link
        if link and (other := split_url(link)[0]) != origin:
            problem = f"the answer points to {other}, which is not listed in `origins`"
            draft.notes.append(candidates.not_followed(watch.route, problem))
            del found.watches[table]
        if "path" in keys:
            keys["path"] = draft.variables.in_path(keys["path"])
        for key in keys.keys() & {"body", "form", "send"}:
            keys[key] = as_toml(draft.variables.in_data(keys[key]))
    if not (sample.header("authorization") or sample.header("cookie") or "setup" in draft.tables):
        draft.examples.append(
            "Chrome leaves Cookie and Authorization out of a HAR file, unless it is exported with "
            "sensitive data. If your API needs either, add it to [headers]:\n"
            'Authorization = "Bearer ${API_TOKEN}"'
        )
    return found


class _Recording:
    """A HAR file's entries, and which of them have each word in their URL or body."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self.followers: set[int] = set()  # those that asked about a job, and so started none
        self._mentions: dict[str, list[int]] = defaultdict(list)
        for index, entry in enumerate(entries):
            for token in set(_TOKEN.findall(f"{unquote(entry.target)} {entry.sent[:2000]}")):
                self._mentions[token.removesuffix(".json")].append(index)

    def after(self, index: int, names: list[str]) -> list[int]:
        """The later entries that may have one of those IDs or paths."""
        tokens = (token for name in names for token in _TOKEN.findall(unquote(name))[-1:])
        found = (self._mentions.get(token.removesuffix(".json"), ()) for token in tokens)
        later = sorted({each for mentions in found for each in mentions if each > index})
        del later[_MOST_LATER:-_MOST_LATER]
        return later


class _Trace:
    """A request that may have started a job, and what the recording shows of that job."""

    def __init__(self, recording: _Recording, index: int) -> None:
        self.index, self.submit = index, recording.entries[index]
        self.found = Findings("the recorded job", streams=bool(self.submit.form))
        self._recording, self._answer = recording, self.submit.answer
        self._links: list[Candidate] = []
        ids = self._read_answer()
        if not any(self._follow(job) for job in [*ids, None]) and not self.found.streams:
            for link in self._links:
                self.found.watches.setdefault("events" if link.is_stream else "status", Watch(link))

    @property
    def evidence(self) -> tuple[bool, ...]:
        """The signs that it is a job, strongest first."""
        readings = list(filter(None, map(self.found.reading, self.found.watches)))
        moved = any(each.changed or each.meaning == "running" for each in readings)
        has_stream = any(watch.route.is_stream for watch in self.found.watches.values())
        ended = any(each.is_success for each in readings)
        is_deferred = self.submit.status == 202 and bool(self.found.job or self._links)
        return moved or has_stream, is_deferred, ended, bool(readings)

    def _read_answer(self) -> list[Identifier]:
        submit, found, events = self.submit, self.found, None
        ids: list[Identifier] = []
        if submit.form:
            events = submit.answers()
            own = Candidate(format_keys(submit.form), "", is_stream=True, is_submit=True)
            found.watches["events"] = Watch(own, events, closed=bool(events), settled=True)
            self._answer, ids = candidates.in_stream(self._answer, events, submit.target)
        elif len(self._answer.content or "") <= MAX_BODY_BYTES:
            for link in candidates.links_in(self._answer, submit.sent):
                with suppress(ValueError):
                    url = "".join(split_url(urljoin(submit.request.url, link.link)))
                    self._links.append(replace(link, link=url))
            ids = candidates.identifiers_in(self._answer, self._links, submit.target)
            self._links = candidates.own_links(self._links, ids, submit.target)
        found.job = candidates.likeliest(ids, events)
        return ids

    def _follow(self, job: Identifier | None) -> bool:
        """Looks for later requests with that ID, or else to a link. Says whether it found any."""
        paths = [local_part(link.link).partition("?")[0] for link in self._links]
        groups: dict[tuple[str, ...], tuple[Watch, list[int]]] = {}
        for number in self._recording.after(self.index, [job.value] if job else paths):
            entry = self._recording.entries[number]
            if route := self._route(entry, job):
                place = route.keys.get("url") or route.keys["path"].partition("?")[0]
                name = entry.table, place, _called(entry)
                watch, numbers = groups.setdefault(name, (Watch(route, settled=True), []))
                if "path" in route.keys:
                    watch.route.keys["path"] = _common(watch.route.keys["path"], route.keys["path"])
                for answer in entry.answers():
                    watch.add(answer)
                numbers.append(number)
        useful = [
            (n[0], *group) for n, group in groups.items() if n[0] != "status" or group[0].read()
        ]
        for table, watch, numbers in sorted(useful, key=lambda each: each[1].count):
            self._recording.followers.update(numbers)
            if self.found.streams and table == "events":
                self.found.watches[table].route = watch.route
            else:
                self.found.watches[table] = watch
        if useful:
            is_used = job and (job.is_linked or any("path" in w.route.keys for _, w, _ in useful))
            self.found.job = job._replace(is_confirmed=True) if job and is_used else None
        return bool(useful)

    def _route(self, entry: Entry, job: Identifier | None) -> Candidate | None:
        """The route that an entry asked, if it asked about the job and did nothing to it."""
        verb = words(f"{entry.target.partition('?')[0].rpartition('/')[2]} {_called(entry)}")
        # A stream that the page closed itself may be recorded without a status.
        if not (says_it_acted(entry.status) or entry.events) or candidates.OFF_LIMITS.search(verb):
            return None
        is_stream, own = entry.table != "status", format_keys(entry.form or "sse")
        for link in self._links:
            if link.link == entry.origin + entry.target:
                return replace(link, keys=link.keys | own, is_stream=is_stream)
            tail = (entry.origin + entry.target).removeprefix(link.link)
            if is_stream and not job and re.fullmatch(r"/[a-z-]+", tail):
                return replace(link, keys=link.keys | {"append": tail} | own, is_stream=True)
        if not job or entry.origin != self.submit.origin:
            return None
        path = with_job_id(with_job_id(entry.target, quote(job.value, safe="")), job.value)
        keys: Table = {"path": path}
        if entry.table == "websocket":
            said = [each for each in entry.sent.split("\n") if job.value in each]
            keys |= {"send": with_job_id(said[0], job.value)} if said else {}
        elif entry.method != "GET":
            # Asking again is safe only if its name says that it reads.
            reads = is_stream or candidates.STATUS_WORD.search(verb) or _is_query(entry)
            if entry.method != "POST" or not reads:
                return None
            key, data = read_body(replace(entry.sample(), body=with_job_id(entry.sent, job.value)))
            keys |= {key: data} if data is not None else {"method": "POST"}
        if not any(JOB_ID in str(leaf.value) for leaf in leaves(keys)):
            return None
        return self._with_captures(Candidate(keys | own, "the page asked here", is_stream))

    def _with_captures(self, route: Candidate) -> Candidate:
        """A route with a placeholder for each other ID of the submit's answer that its path has."""
        for leaf in leaves(document_of(self._answer)):
            name, value = leaf.name.replace(" ", "_"), str(leaf.value)
            is_new = len(value) > 3 and value not in self.submit.request.url + self.submit.sent
            if is_new and re.fullmatch(
                r"(?!job_id$)[a-z]\w*_id|([a-z]\w*_)?ticket|[a-z]\w*_token", name
            ):
                path = with_job_id(route.keys["path"], value, slot(name))
                if path != route.keys["path"]:
                    route.keys["path"], route.captures[name] = path, leaf.selector
        return route


def _choose(draft: Draft, entries: list[Entry], wanted: str | None) -> _Trace:
    alike: dict[tuple[str, str, int], list[int]] = defaultdict(list)
    for index, entry in enumerate(entries):
        if entry.method in ("POST", "PUT", "PATCH") and (wanted or "") in _name(entry):
            same = alike[re.sub(r"\d+", "", _name(entry)), _called(entry), entry.status]
            same.append(index)
            del same[_MOST_ALIKE:-_MOST_ALIKE]
    writes = sorted(index for same in alike.values() for index in same)
    if not writes:
        raise ConfigError(f"{no_submit(wanted)}. Start recording before you start the job")
    recording = _Recording(entries)
    traces = [
        _Trace(recording, index)
        for index in writes
        if index not in recording.followers and says_it_acted(entries[index].status)
    ]
    if not traces:
        got = entries[writes[-1]].status or "no answer"
        raise ConfigError(f"no POST, PUT or PATCH in it was accepted; the last got {got}")
    signs = {trace: trace.evidence for trace in traces}
    best = max(traces, key=signs.__getitem__)
    equals = dict.fromkeys(
        _name(t.submit) for t in [best, *traces] if signs[t][:2] == signs[best][:2]
    )
    names = [draft.shown(draft.variables.in_path(name))[:80] for name in list(equals)[:9]]
    if not (any(signs[best]) or wanted or (len(names) == 1 and best.found.job)):
        raise ConfigError(
            "nothing in it looks like a job: no answer was a stream, or had an ID that a later "
            "request asked about. Record until the job ends, or choose with --submit from "
            + ", ".join(names)
        )
    if len(names) > 1:
        draft.notes.append(other_submits(names[0], names[1:]))
    return best


def _name(entry: Entry) -> str:
    return f"{entry.method} {entry.target.partition('?')[0]}"


def _called(entry: Entry) -> str:
    """The method of a JSON-RPC call, or the name of a GraphQL operation."""
    call = parse_json(entry.sent)
    return (
        str(call.get("method") or call.get("operationName") or "") if isinstance(call, dict) else ""
    )


def _is_query(entry: Entry) -> bool:
    """Whether it is GraphQL that only reads."""
    call = parse_json(entry.sent)
    return isinstance(call, dict) and bool(re.match(r"\s*(query\b|\{)", str(call.get("query"))))


def _common(one: str, other: str) -> str:
    """A path with the part of its query that two requests share."""
    path, _, query = one.partition("?")
    theirs = other.partition("?")[2].split("&")
    shared = [p for p in query.split("&") if p and p in theirs and not _CACHE_BUSTER.fullmatch(p)]
    return path + ("?" + "&".join(shared) if shared else "")


def _draft_login(draft: Draft, sample: Sample, earlier: list[Entry]) -> None:
    """Adds a set-up step for the recorded login whose token or cookie the submit sent."""
    token = sample.header("authorization").rpartition(" ")[2]
    for entry in reversed(earlier):
        if entry.method != "POST" or not re.search(r"(?i)pass(word|wd|code)|secret", entry.sent):
            continue
        tokens = (leaf for leaf in leaves(document_of(entry.answer)) if leaf.value == token)
        given = next(tokens, None) if token else None
        has_cookie = any(each in sample.header("cookie") for each in entry.cookies_set)
        if not (given or has_cookie):
            continue
        key, data = read_body(entry.sample())
        remark = Remark("", "the recorded login, which each device makes for itself")
        draft.put("setup", "path", draft.variables.in_path(entry.target), remark)
        draft.put("setup", key, as_toml(draft.variables.in_login(data)))
        if given:
            draft.put("setup", "capture", {"token": given.selector})
        for name, value in list(sample.headers.items()):
            if given and name.lower() == "authorization":
                sample.headers[name] = value.replace(token, slot("token"))
            elif has_cookie and name.lower() == "cookie":
                del sample.headers[name]
        return
