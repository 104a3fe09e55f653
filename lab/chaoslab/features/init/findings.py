"""What a job's routes were seen to say, and the tables that follow from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from chaoslab.config.errors import listed, show
from chaoslab.features.init.candidates import Candidate, Identifier
from chaoslab.features.init.draft import TODO, TOP, Draft, Mark, Remark, guess
from chaoslab.features.init.states import Reading, in_style_of, meaning_of, read_states
from chaoslab.target_file.selector import EVENT_ID, EVENT_NAME, STATUS, Answer

_SUCCEEDED = ("completed", "complete", "succeeded", "done")
_FAILED = ("failed", "error", "cancelled", "canceled", "rejected")
_OTHERS_RUN = guess("any other state means running")
_HAS_ERROR = "error && 'error' || type"
_KEPT = 200  # answers from each end of a long job
_USUAL_TIMEOUT_S = 120


@dataclass
class Watch:
    """One route's answers about one job: a status route's in turn, or a stream's events."""

    route: Candidate
    answers: list[Answer] = field(default_factory=list)
    closed: bool = False  # a stream, which the server ended properly
    settled: bool = False  # its last answer is known to have been the last
    count: int = 0  # of all the answers that were added

    def add(self, answer: Answer) -> None:
        if self.route.is_stream or not self.answers or not _is_same(answer, self.answers[-1]):
            self.answers.append(answer)
            self.count += 1
            del self.answers[_KEPT:-_KEPT]

    @property
    def has_ids(self) -> bool:
        return any(answer.parts.get(EVENT_ID) for answer in self.answers)

    def read(self, stream: "Watch | None" = None) -> Reading | None:
        """Its reading, which is backed if `stream` has closed on the same state."""
        reading = read_states(self.answers, is_stream=self.route.is_stream, closed=self.closed)
        if reading and stream and stream.closed and (told := stream.read()):
            reading.backed |= told.last == reading.last
        return reading


def _is_same(one: Answer, other: Answer) -> bool:
    return (one.content, one.parts.get(STATUS)) == (other.content, other.parts.get(STATUS))


@dataclass
class Findings:
    """All that is known of how to follow a job. `witness` is as in "the job that was followed"."""

    witness: str
    job: Identifier | None = None
    streams: bool = False  # the submit's answer is the stream
    watches: dict[str, Watch] = field(default_factory=dict)  # by table
    took: float = 0.0
    answered: str = ""  # the fields of the submit's answer
    is_lost: bool = False  # a job was made, and no route told of it

    def beside(self, earlier: "Findings") -> "Findings":
        """These findings, with a recording's or a document's for the routes that they lack."""
        for table, watch in earlier.watches.items():
            own, recorded = self.reading(table), earlier.reading(table)
            is_better = recorded and recorded.is_success and not (own and own.is_success)
            is_missing = table not in self.watches and (watch.answers or not self.watches)
            if (is_better or is_missing) and self.streams == earlier.streams:
                self.watches[table] = watch
                self.job = self.job or earlier.job
        return self

    def reading(self, table: str) -> Reading | None:
        watch = self.watches.get(table)
        return watch.read(self.watches.get("events")) if watch else None


def draft_routes(draft: Draft, found: Findings) -> None:
    _draft_job_id(draft, found)
    for table in sorted(found.watches, key=lambda name: name != "status"):
        _draft_request(draft, found, table)
        if table == "status" or "status" not in found.watches:
            _draft_states(draft, found, table)
        else:
            _draft_stream_states(draft, found, table)
    stream = found.watches.get("events")
    if not stream:
        draft.examples.append(
            "No stream of events was found, so none is tested. If your API has one:\n[events]\n"
            'path = "/jobs/{job_id}/events"\nstate = "status"'
        )
    elif stream.route.is_submit:
        draft.notes.append(
            "No way back to a cut stream was found, so apps will send the submit again. If there "
            "is one, give [events] its `path`."
        )
    elif stream.answers and not (stream.has_ids or "cursor" in stream.route.keys):
        draft.examples.append(
            "Its events had no IDs. If a stream resumes by a value in their data, select it with "
            "`cursor` in [events], and put {cursor} in the path."
        )
    if found.took > _USUAL_TIMEOUT_S / 3:
        remark = Remark("", f"{found.witness} was watched for {found.took:.0f} s")
        draft.put(TOP, "job_timeout", f"{math.ceil(found.took / 20)}min", remark)


def _draft_job_id(draft: Draft, found: Findings) -> None:
    status = found.watches.get("status")
    if found.streams:
        draft.put("submit", "stream", True, Remark("", "the answer is the stream"))
    if job := found.job:
        doubt = guess("this is the job's own ID, new for each job")
        draft.put("submit", "job_id", job.selector, None if job.is_sure else doubt)
    elif not (found.streams or (status and "url" in status.route.keys)):
        had = f". It had: {found.answered}" if found.answered else ""
        draft.put("submit", "job_id", TODO, Remark(TODO, f"where the answer has the job's ID{had}"))


def _draft_request(draft: Draft, found: Findings, table: str) -> None:
    watch = found.watches[table]
    route = watch.route
    remark = Remark("" if watch.answers or route.state else "GUESS", route.why)
    if found.is_lost:
        remark = Remark(TODO, "where a job's status is; none of the usual places had it")
    for number, (key, value) in enumerate(route.keys.items()):
        draft.put(table, key, value, None if number or route.is_submit else remark)
    for name, selector in route.captures.items():
        draft.tables["submit"].setdefault("capture", {})[name] = selector


def _draft_states(draft: Draft, found: Findings, table: str) -> None:
    """The states of the route that decides how a job ended."""
    watch, reading = found.watches[table], found.reading(table)
    if watch.closed and _names_no_end(reading):
        _draft_closing(draft, table)
    elif reading:
        known = _listed_ends(watch.route.states if reading.selector == watch.route.state else ())
        draft.put(table, "state", reading.selector)
        draft.put(table, "succeeded", *_success(found.witness, reading, watch.settled, known[0]))
        _draft_failed(draft, table, reading, known[1])
    else:
        _draft_unseen_states(draft, table, watch.route)


def _success(
    witness: str, reading: Reading, settled: bool, known: list[str]
) -> tuple[list[str], Remark]:
    """The states that mean success. One that the job went on from is never among them."""
    went = f"{witness} said {_quoted(reading.states)}"
    if reading.is_success and (settled or reading.meaning == "succeeded"):
        is_sure = reading.meaning == "succeeded" and reading.changed
        return [reading.last], Remark("" if is_sure else "GUESS", went)
    if reading.selector == STATUS:
        usual = ["200", "303"]
    elif reading.is_derived:
        usual = ["succeeded", "done"]
    elif reading.meaning in ("failed", "running"):
        usual = known or in_style_of(reading.last, _SUCCEEDED)
    else:
        usual = []
    if usual := [state for state in usual if state not in reading.states]:
        how = "failed" if reading.meaning == "failed" else "had not ended"
        return usual, guess(f"{went}. It {how}, so success was not seen")
    return [TODO], Remark(TODO, f"the state that means success. Without a sign of its end, {went}")


def _draft_unseen_states(draft: Draft, table: str, route: Candidate) -> None:
    succeeded, failed = _listed_ends(route.states)
    doubt = None if route.state else guess("where the job's state is")
    draft.put(table, "state", route.state or "status", doubt)
    if succeeded:
        draft.put(table, "succeeded", succeeded, guess(f"chosen from {_quoted(route.states)}"))
    elif route.states:
        remark = Remark(TODO, f"which of {_quoted(route.states)} means success")
        draft.put(table, "succeeded", [TODO], remark)
    else:
        draft.put(table, "succeeded", list(_SUCCEEDED), guess("one of these means success"))
    draft.put(table, "failed", failed or list(_FAILED), _OTHERS_RUN)


def _draft_stream_states(draft: Draft, found: Findings, table: str) -> None:
    """The states of a stream beside a status route, from which it inherits what it can."""
    watch, reading, status = found.watches[table], found.reading(table), found.reading("status")
    inherited = draft.tables["status"]
    if watch.closed and watch.settled and watch.answers and _names_no_end(reading):
        _draft_closing(draft, table)
        return
    if not reading:
        state = watch.route.state or inherited["state"].replace(STATUS, "status")
        draft.put(table, "state", state, guess("where an event has the job's state"))
        return
    is_inherited = reading.last in [*inherited["succeeded"], *inherited["failed"]]
    was_running = status and reading.last in status.states[:-1]
    is_own = reading.is_success and watch.settled and not (is_inherited or was_running)
    went = f"its events said {_quoted(reading.states)}"
    doubt = None if is_inherited or is_own else guess(f"{went}, and never that the job succeeded")
    draft.put(table, "state", reading.selector, doubt)
    if is_own:
        mark: Mark = "" if reading.meaning == "succeeded" else "GUESS"
        draft.put(table, "succeeded", [reading.last], Remark(mark, went))
    if is_own or (reading.meaning == "failed" and not is_inherited):
        _draft_failed(draft, table, reading, [])


def _names_no_end(reading: Reading | None) -> bool:
    """Whether a stream's events have no state. One that has, and never an end, is at fault."""
    return not (reading and (reading.is_success or reading.meaning == "failed" or reading.is_named))


def _draft_failed(draft: Draft, table: str, reading: Reading, known: list[str]) -> None:
    if reading.is_derived:
        draft.put(table, "failed", ["failed"])
        return
    usual = ["422"] if reading.selector == STATUS else known or in_style_of(reading.last, _FAILED)
    # A state that the job went on from is no end.
    unseen = [state for state in usual if state not in reading.states]
    draft.put(table, "failed", [reading.last] * (reading.meaning == "failed") + unseen, _OTHERS_RUN)


def _draft_closing(draft: Draft, table: str) -> None:
    why = guess("no event named an end, and then the server closed the stream")
    draft.put(table, "ends_by_closing", True, why)
    draft.put(table, "state", EVENT_NAME if "format" not in draft.tables[table] else _HAS_ERROR)
    draft.put(table, "failed", ["error"], guess("this is how an event tells of failure"))


def _listed_ends(states: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Of the states that a document lists, those that mean success and failure."""
    sure, unsure, failed = (
        [state for state in states if meaning_of(state) == meaning]
        for meaning in ("succeeded", "perhaps", "failed")
    )
    # "ready" may be a stage. Where no other state can be the end, it has to be.
    is_alone = len(unsure) == 1 and "unknown" not in map(meaning_of, states)
    return sure or (unsure if is_alone else []), failed


def _quoted(states: Sequence[str]) -> str:
    shown = [show(state) for state in states if state]
    return listed(shown if len(shown) < 9 else [*shown[:4], "...", *shown[-3:]], "and")
