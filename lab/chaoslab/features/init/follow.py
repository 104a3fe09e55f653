"""Makes one real job, and looks for the routes that tell of it."""

from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import trio

from chaoslab.config.errors import ConfigError
from chaoslab.features.init import candidates
from chaoslab.features.init.candidates import Candidate, Identifier, local_part, with_job_id
from chaoslab.features.init.draft import Draft
from chaoslab.features.init.findings import Findings, Watch
from chaoslab.features.init.openapi import documented_routes
from chaoslab.features.init.sample import leaves, parse_json
from chaoslab.features.init.streams import format_keys, stream_format
from chaoslab.features.init.submit import make_fresh
from chaoslab.features.init.watcher import HEAD_START_S, Answering, Watcher
from chaoslab.systems.target.session import POLL_S, TargetError
from chaoslab.target_file.selector import Answer
from chaoslab_clients.api import Submission
from chaoslab_clients.http.connection import OpenResponse
from chaoslab_clients.http.messages import Request, Response, Unreadable, resolve

_OPERATION = "init"
_PAUSES_S = (0.0, 1.0, 2.0)  # before each search, since a new job may not be found at once


async def follow_job(draft: Draft, hints: list[Candidate], document: Any, limit: float) -> Findings:
    """What one job shows in `limit` seconds. Raises TargetError if the API makes none.

    `hints` are routes that were recorded, and `document` is the API's OpenAPI data, if known.
    """
    with closing(Watcher(draft)) as watcher:
        return await _Search(draft, watcher, hints).run(document, limit)


class _Search:
    """One job, from its submit to its end."""

    def __init__(self, draft: Draft, watcher: Watcher, hints: list[Candidate]) -> None:
        self._draft, self._watcher, self._hints = draft, watcher, hints
        self._session = watcher.session
        self._submit = self._session.api.submit(Submission(_OPERATION, {}), _OPERATION)
        self._path: str = draft.tables["submit"]["path"]
        self._sent = self._submit.body.decode(errors="replace")
        self._ids: list[Identifier] = []

    async def run(self, document: Any, limit: float) -> Findings:
        watcher = self._watcher
        document = document or await self._own_document()
        began = trio.current_time()
        with closing(await watcher.open(self._submit)) as response:
            head = response.head
            form = (
                stream_format(head.headers.get("content-type", "")) if head.status < 300 else None
            )
            if not form:
                watcher.accepted = self._session.read(
                    "submit", await watcher.read(response), _accepted
                )
            async with trio.open_nursery() as watcher.nursery:
                watcher.nursery.cancel_scope.deadline = began + limit
                if form:
                    await self._listen_to_submit(response, form)
                with suppress(ConfigError):
                    documented = documented_routes(document, self._path, watcher.accepted)
                    self._hints = [*self._hints, *documented]
                await self._search(head.request, streams=bool(form))
                await watcher.wait_for_end()
                if watcher.stream:
                    await watcher.find_cursor(watcher.stream)
                watcher.nursery.cancel_scope.cancel()
        return self._conclude(trio.current_time() - began, streams=bool(form))

    async def _own_document(self) -> Any:
        """The API's OpenAPI data, if it has that in the usual place."""
        request = Request("GET", self._submit.origin, f"{self._session.target.prefix}/openapi.json")
        with suppress(TargetError), trio.move_on_after(HEAD_START_S):
            return parse_json((await self._session.fetch(request)).body)
        return None

    async def _listen_to_submit(self, response: OpenResponse, form: str) -> None:
        """Starts on a submit's own stream, and waits for an event that names the job."""
        watcher, head = self._watcher, Answer.of(response.head)
        own = Answering(
            0, None, Watch(Candidate(format_keys(form), "", is_stream=True, is_submit=True))
        )
        watcher.answering.append(own)
        watcher.nursery.start_soon(watcher.listen, own, response, form)
        with trio.move_on_after(self._session.target.answer_timeout):
            while True:
                watcher.accepted, self._ids = candidates.in_stream(
                    head, own.watch.answers, self._path
                )
                if self._ids or own.is_over or own.watch.count >= candidates.FIRST_EVENTS:
                    return
                await trio.sleep(POLL_S / 4)

    async def _search(self, request: Request, *, streams: bool) -> None:
        watcher = self._watcher
        links = candidates.links_in(watcher.accepted, self._sent)
        if not streams:
            self._ids = candidates.identifiers_in(watcher.accepted, links, self._path)
        links = candidates.own_links(links, self._ids, self._submit.target)
        usable = [each for link in links if (each := self._resolved(link, request))]
        linked = next((each for each in self._ids if each.is_linked), None)
        for pause in _PAUSES_S:
            await trio.sleep(pause)
            await watcher.ask(linked, usable)
            for job in [linked] if linked else self._ids:
                await self._search_with(job, links)
                if any(each.job == job for each in watcher.answering):
                    break
            if (status := watcher.status) and status.watch.route.link and not linked:
                await watcher.ask(None, candidates.streams_under(status.watch.route))
            is_awaited = any(not link.is_stream for link in usable)
            if watcher.status or (watcher.stream and not is_awaited) or not (usable or self._ids):
                return

    async def _search_with(self, job: Identifier, links: list[Candidate]) -> None:
        watcher, call = self._watcher, parse_json(self._sent)
        await watcher.ask(
            job, [each for each in self._hints if each.is_stream or not watcher.status]
        )
        if isinstance(call, dict) and "jsonrpc" in call:
            await watcher.ask(job, candidates.rpc_calls(self._path, str(call.get("method")), job))
            return
        if not job.is_linked and watcher.status and watcher.status.watch.route.link:
            return  # the link has some other ID, and a path made from it would be this job's alone
        homes = [self._path_of(e.link, job) for e in links if job.is_linked and not e.is_stream]
        first, *others = candidates.conventional(self._path, job, homes)
        if not (watcher.status or any(e.watch.route.keys == first.keys for e in watcher.answering)):
            await watcher.ask(job, [first])
        if (stream := watcher.stream) and stream.watch.route.keys.get("path") == first.keys["path"]:
            # The other paths may be more ways into that stream.
            others = [each for each in others if each.keys["path"].startswith(first.keys["path"])]
        if not watcher.status:
            await watcher.ask(job, others)
        if status := watcher.status:
            route = status.watch.route
            home = self._path_of(route.link, job) if route.link else route.keys["path"]
            await watcher.ask(
                job,
                [
                    replace(each, captures=route.captures)
                    for each in candidates.streams_beside(home)
                ],
            )

    def _path_of(self, link: str, job: Identifier) -> str:
        """A link as a path under `base_url`, for any job."""
        path = local_part(link).partition("?")[0].removeprefix(self._session.target.prefix)
        return self._draft.variables.in_path(with_job_id(path, job.value))

    def _resolved(self, link: Candidate, request: Request) -> Candidate | None:
        """A link with its whole URL, or else None and a note on why it is not followed."""
        selector, target = link.keys["url"], self._session.target
        if link.link.startswith("ws"):
            self._draft.examples.append(
                "The answer has a WebSocket's URL, which was not tried:\n"
                f'[websocket]\nurl = "{selector}"\nstate = "status"'
            )
            return None
        try:
            return replace(link, link="".join(resolve(link.link, request, target.origins)))
        except Unreadable as error:
            self._draft.notes.append(candidates.not_followed(link, target.redact(str(error))))
            return None

    def _conclude(self, took: float, *, streams: bool) -> Findings:
        watcher = self._watcher
        found = Findings("the job that was followed", streams=streams, took=took)
        status, stream = watcher.status, watcher.stream
        ways_back = [each for each in watcher.routes(streams=True) if each.order]
        if status and (status.watch.read() or not stream):
            found.watches["status"] = status.watch
            listed = next(
                (each for each in self._hints if each.states and not each.is_stream), None
            )
            if listed and not status.watch.route.states:
                status.watch.route = replace(
                    status.watch.route, state=listed.state, states=listed.states
                )
        if stream:
            found.watches["events"] = stream.watch
            if streams and ways_back:
                stream.watch.route = ways_back[0].watch.route
            elif streams and stream.watch.has_ids and '"tools/call"' in self._sent:
                why = "MCP resumes here, by the last event's ID"
                stream.watch.route = Candidate({"path": self._path}, why, is_stream=True)
        confirmed = [each.job for each in (status, stream, *ways_back) if each and each.job]
        if confirmed:
            found.job = confirmed[0]._replace(is_confirmed=True)
        elif not (status or (stream and not streams)):
            # Beside a link that works, an ID that the link does not have may be any other thing's.
            found.job = candidates.likeliest(self._ids, stream.watch.answers if stream else None)
        base = self._session.target.origin + self._session.target.prefix
        for watch in found.watches.values():
            watch.route = candidates.without_header(watch.route, found.job, base)
        if found.job:
            make_fresh(self._draft, found.job)
        if not streams:
            found.answered = self._session.target.redact.excerpt(
                _outline(parse_json(watcher.accepted.content))
            )
        return found


def _accepted(response: Response) -> Answer:
    document = parse_json(response.body)
    if isinstance(document, dict) and document.get("error"):
        raise Unreadable(f"it answered {response.status}, but with an error")
    return Answer.of(response)


def _outline(document: Any) -> str:
    """The fields of an answer, without their values, which may be secrets."""
    return ", ".join(leaf.selector for leaf in leaves(document) if leaf.path)
