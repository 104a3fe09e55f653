"""Finds which field of a route's answers is the job's state, and what its last value means.

A running state that is taken for success would pass any API. So a word counts as success only if
the job came to it last and stayed there, and the less the word says, the more else must agree.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from chaoslab.features.init.sample import Leaf, leaves, words
from chaoslab.target_file.selector import EVENT_NAME, STATUS, Answer, as_text
from chaoslab_clients.http.messages import Unreadable

Meaning = Literal["succeeded", "perhaps", "failed", "running", "unknown"]

_PREFIX = r"((task|job|run|state|status|response|operation|process|workflow|execution) )*"
_MEANINGS: dict[Meaning, str] = {
    "succeeded": r"completed?|succeeded|successful|done|finished|completed successfully",
    # Each is also an envelope's word for "the request worked", or a stage before the work.
    "perhaps": r"success|ok|ready|available|processed|end|ended|result|final|finish|message stop",
    "failed": r"(.* )?(failed|failure|fail|error|errored|cancell?ed|aborted|rejected|timed out"
    r"|timeout|expired|revoked|crashed|broken|dead|killed|declined|terminated|interrupted)",
    "running": r"(.* )?(\w+ing|queued?|enqueued|in progress|progress|started|start|submitted|new"
    r"|accepted|created|scheduled|received|active|retry|delayed|deferred|busy|init|not \w+)",
}
_STATE_NAMES = (r"(.* )?(type|event|kind)", r"(.* )?(phase|stage|step)", r"(.* )?(status|state)")
_FLAG = re.compile(r"(is |has )?(done|finished|completed?|ready)")
_PROGRESS = re.compile(r"(.* )?(progress|percent|percentage|pct)( complete| done)?")
_RESULT = re.compile(
    r"(.* )?(results?|outputs?|download|(finished|completed|ended) (at|on|time)|end time)( .*)?"
)
_HEARTBEAT = re.compile(r"(?i)ping|pong|heart.?beat|keep.?alive")
_WORD = re.compile(r"\[DONE\]|[^\W\d][\w .:/-]{0,39}|\d{1,3}")
_RPC_STATE = "((error || result.isError) && 'failed') || (result && 'done') || method"


def meaning_of(state: str) -> Meaning:
    plain = words(state)
    found = (name for name, each in _MEANINGS.items() if re.fullmatch(f"{_PREFIX}({each})", plain))
    return next(found, "unknown")


def name_rank(name: str) -> int:
    """How surely a field of that name is a state: from 0, not at all, to 3."""
    return max(r for r, each in enumerate(("(?s).*", *_STATE_NAMES)) if re.fullmatch(each, name))


def in_style_of(model: str, states: Iterable[str]) -> list[str]:
    """Lower-case words with the case and prefix that `model` has, as in TASK_STATE_FAILED."""
    prefix = re.match(r"(?i)((task|job|run|state|status|response|operation)[_.])*", model)
    case = str.upper if model.isupper() else str.title if model[:1].isupper() else str.lower
    return [(prefix[0] if prefix else "") + case(state) for state in states]


@dataclass
class Reading:
    """The field that is a route's state, its values in order, and how far to trust the last."""

    selector: str
    states: list[str]
    meaning: Meaning
    rank: tuple[int, ...] = ()
    is_named: bool = False  # the field is called a state, unlike an event's name or type
    is_derived: bool = False  # its selector turns every failure into "failed"
    backed: bool = False  # something else in the answers says that the job is over
    doubted: bool = False  # something else says that it is not

    @property
    def last(self) -> str:
        return self.states[-1]

    @property
    def changed(self) -> bool:
        return len(self.states) > 1

    @property
    def is_success(self) -> bool:
        """Whether the last state is success, given that the job stayed in it."""
        if self.meaning == "succeeded":
            return self.changed or not self.doubted
        if self.meaning == "perhaps":
            return (self.changed or self.backed) and not self.doubted
        is_new = self.meaning == "unknown" and self.is_named and self.changed
        return is_new and self.backed and not self.doubted

    @property
    def patience(self) -> float:
        """For how many seconds nothing must change before the job is taken to be over."""
        if self.meaning == "running" or (self.doubted and not self.is_success):
            return float("inf")
        if self.meaning == "failed" or (self.meaning == "succeeded" and self.changed):
            return 1.0
        is_likely = self.is_success and self.backed and self.meaning != "unknown"
        return 3.0 if is_likely else 10.0 if self.is_success else 20.0


@dataclass
class _Field:
    leaf: Leaf
    selector: str
    values: list[str] = field(default_factory=list)  # one for each answer that has it
    changed_at: int = 0


def read_states(answers: Sequence[Answer], *, is_stream: bool, closed: bool) -> Reading | None:
    """The best reading of a route's answers. `closed` is for a stream that was ended properly."""
    documents = [(each, document_of(each)) for each in answers]
    documents = [(each, data) for each, data in documents if not _is_heartbeat(each, data)]
    if not documents:
        return None
    last = documents[-1][1]
    fields = _fields(documents)
    readings = [_read_field(each, fields, is_stream) for each in fields]
    readings += _read_flags([data for _, data in documents])
    readings += _read_ending(documents, is_stream)
    if not (ranked := [reading for reading in readings if reading]):
        return None
    best = max(ranked, key=lambda reading: reading.rank)
    progress = [leaf.value for leaf in _own_leaves(last) if _is_progress(leaf)]
    is_whole = [value == 100 or (value == 1 and isinstance(value, float)) for value in progress]
    has_result = _has_result(last) and (len(documents) == 1 or not _has_result(documents[0][1]))
    best.backed = closed or any(is_whole) or has_result
    others = (each for each in fields if each.selector not in best.selector and not is_stream)
    best.doubted = (bool(progress) and not any(is_whole)) or any(
        name_rank(each.leaf.name) > 1 and meaning_of(each.values[-1]) == "running"
        for each in others
    )
    return best


def document_of(answer: Answer) -> Any:
    try:
        return answer.json()
    except Unreadable:
        return None


def _own_leaves(document: Any) -> Iterable[Leaf]:
    """The leaves outside lists: a list's items are steps or logs, with states of their own."""
    if isinstance(document, list) and len(document) == 1:
        return leaves(document[0], (0,), lists=False)
    return leaves(document, lists=False)


def _is_heartbeat(answer: Answer, document: Any) -> bool:
    kind = document.get("type") if isinstance(document, dict) else document
    return any(
        _HEARTBEAT.fullmatch(str(each)[:20]) for each in (answer.parts.get(EVENT_NAME), kind)
    )


def _is_progress(leaf: Leaf) -> bool:
    return type(leaf.value) in (int, float) and bool(_PROGRESS.fullmatch(leaf.name))


def _has_result(document: Any) -> bool:
    # JSON-RPC wraps every answer in `result`.
    data = (
        document.get("result") if isinstance(document, dict) and "jsonrpc" in document else document
    )
    return any(leaf.value and _RESULT.fullmatch(leaf.full_name) for leaf in leaves(data))


def _fields(documents: list[tuple[Answer, Any]]) -> list[_Field]:
    fields: dict[str, _Field] = {}
    for index, (answer, document) in enumerate(documents):
        found = [(leaf.selector, leaf) for leaf in _own_leaves(document)]
        if (name := answer.parts.get(EVENT_NAME)) and name != "message":
            found.append((EVENT_NAME, Leaf(("event",), name)))
        for selector, leaf in found:
            if type(leaf.value) in (str, int) and _WORD.fullmatch(text := as_text(leaf.value)):
                known = fields.setdefault(selector, _Field(leaf, selector))
                known.changed_at = known.changed_at if known.values[-1:] == [text] else index
                known.values.append(text)
    return list(fields.values())


def _read_field(each: _Field, fields: list[_Field], is_stream: bool) -> Reading | None:
    states, named = _in_turn(each.values), name_rank(each.leaf.name)
    last, selector = states[-1], each.selector
    meaning = meaning_of(last)
    # In a stream of tokens, "done" may be just another word.
    is_known = any(meaning_of(state) != "unknown" for state in states)
    if not named and not (is_known and len(states) <= 8 and (len(states) > 1 or selector == "@")):
        return None
    if each.leaf.name.endswith("step") and last.isdecimal():
        return None
    if last in states[:-1] or (
        is_stream and meaning != "succeeded" and each.values.count(last) > 1
    ):
        meaning = "failed" if meaning == "failed" else "running"  # it came before the end, too
    if is_stream:
        # A snapshot and an update may wrap the same state differently.
        twins = [f for f in fields if f is not each and f.leaf.path[-2:] == each.leaf.path[-2:]]
        twins = [twin for twin in twins if len(twin.leaf.path) == len(each.leaf.path) > 2]
        selector = " || ".join([selector, *(twin.selector for twin in twins)])
        if each.changed_at and len(states) == 1:
            states = ["", *states]
    outcome = next((f for f in fields if f.leaf.name in ("conclusion", "outcome")), None)
    if outcome and named > 1 and outcome.changed_at >= each.changed_at > 0:
        selector, states = f"{outcome.selector} || {selector}", [*states[:-1], outcome.values[-1]]
        meaning = meaning_of(states[-1])
    if last == "[DONE]":
        selector = "(error && 'failed') || @"
    is_moving = len(states) > 1 or meaning == "running"
    tells_end = is_stream and {"running": 0, "unknown": 1, "perhaps": 2}.get(meaning, 3)
    rank = (
        tells_end,
        is_moving,
        named,
        -len(each.leaf.path),
        meaning == "running",
        each.changed_at,
    )
    return Reading(selector, states, meaning, rank, named > 1, is_derived=last == "[DONE]")


def _read_flags(documents: list[Any]) -> list[Reading]:
    """Readings of a flag such as `done`, and of a percentage where there is nothing better."""
    readings = []
    for leaf in _own_leaves(documents[-1]):
        values = [
            next((e.value for e in _own_leaves(d) if e.path == leaf.path), None)
            for d in (documents[0], documents[-1])
        ]
        if isinstance(leaf.value, bool) and _FLAG.fullmatch(leaf.name):
            over, ends, named = leaf.selector, [value is True for value in values], 2
        elif _is_progress(leaf):
            over, ends, named = f"{leaf.selector} == `100`", [v == 100 for v in values], -1
        else:
            continue
        siblings = {e.name: e for e in _own_leaves(documents[-1]) if e.path[:-1] == leaf.path[:-1]}
        bad = Leaf((*leaf.path[:-1], "error"), None).selector
        went_wrong = any(e.value for e in leaves(documents[-1]) if e.selector.startswith(bad))
        for name in siblings.keys() & {"success", "successful", "succeeded", "ok"}:
            bad += f" || !({siblings[name].selector})"
            went_wrong |= not siblings[name].value
        end = "failed" if went_wrong else "succeeded"
        states = _in_turn([end if is_over else "running" for is_over in ends])
        selector = f"{over} && (({bad}) && 'failed' || 'succeeded') || 'running'"
        is_moving = named > 0 and states[0] == "running"
        rank = (0, is_moving, named, -len(leaf.path))
        readings.append(Reading(selector, states, meaning_of(states[-1]), rank, is_derived=True))
    return readings


def _read_ending(documents: list[tuple[Answer, Any]], is_stream: bool) -> list[Reading]:
    """Readings of an end that no field names: JSON-RPC's result, or a new HTTP status."""
    if is_stream:
        calls = [data for _, data in documents if isinstance(data, dict) and "jsonrpc" in data]
        if not calls or "method" in calls[-1] or any("method" not in c for c in calls[:-1]):
            return []
        result = calls[-1].get("result")
        is_good = result and not (isinstance(result, dict) and result.get("isError"))
        meaning: Meaning = "succeeded" if is_good else "failed"
        states = ["", "done" if is_good else "failed"]
        return [Reading(_RPC_STATE, states, meaning, (len(calls) > 1 and 3,), is_derived=True)]
    codes = _in_turn([str(answer.parts.get(STATUS)) for answer, _ in documents])
    if codes == ["202"]:
        return [Reading(STATUS, codes, "running", (0, True, -1))]
    if codes in (["202", "200"], ["202", "201"], ["202", "303"], ["200", "303"]):
        # A state in the body also tells of failure, but only if the last answer still has one.
        has_state = any(name_rank(leaf.name) > 1 for leaf in _own_leaves(documents[-1][1]))
        return [Reading(STATUS, codes, "succeeded", (0, True, -1 if has_state else 4))]
    return []


def _in_turn(values: list[str]) -> list[str]:
    return [
        value for value, before in zip(values, [None, *values], strict=False) if value != before
    ]
