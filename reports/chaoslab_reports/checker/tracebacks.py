"""Reads what a user's code printed: its lines, and the Python tracebacks among them."""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

from chaoslab_reports.history.events import Logged
from chaoslab_reports.wording import counted

_HEADER = "Traceback (most recent call last):"
_MOST_KINDS, _MOST_LINES, _LONGEST_LINE = 20, 30, 300
_GUTTER = re.compile(r"^ +(?:\|(?: |$)|\+.*)")  # of an exception group
_FRAME = re.compile(r' +File "(.*)", line (\d+)(?:, in (.*))?')
_HEADING = re.compile("error|exception|fail", re.IGNORECASE)  # a logger's words before one
_CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
_LIBRARY = re.compile(r"-packages/|/lib/python3[.\dt]*/|/chaoslab_guest/|^<frozen")


@dataclass(frozen=True)
class LoggedException:
    """A traceback that a user's code printed, or the first of several of one kind."""

    at: float
    error: str  # its last line, such as "KeyError: 'id'"
    place: str  # the innermost frame of the user's own, such as "shop.py, line 8, in submit"
    lines: tuple[str, ...]  # from the logger's own words, with libraries' frames folded
    replica: int | None = None
    device: int | None = None
    times: int = 1

    @property
    def kind(self) -> tuple[str, str]:
        """Its type and place. Its message may name a job, and so differ each time."""
        return self.error.partition(":")[0], self.place


class _Frame(NamedTuple):
    file: str
    line: str
    function: str | None
    source: str = ""

    @property
    def is_own(self) -> bool:
        return not _LIBRARY.search(self.file)


@dataclass
class _Traceback:
    frames: list[_Frame] = field(default_factory=list)
    error: str = ""


def exceptions_in(events: Iterable[Logged]) -> list[LoggedException]:
    """The first exception of each kind, with how often that kind came."""
    pieces = (piece for event in events if _HEADER in event.text for piece in pieces_of(event))
    return merged(piece for piece in pieces if isinstance(piece, LoggedException))


def merged(exceptions: Iterable[LoggedException]) -> list[LoggedException]:
    first: dict[object, LoggedException] = {}
    times = Counter[object]()
    for each in exceptions:
        first.setdefault(each.kind, each)
        times[each.kind] += each.times
    return [replace(each, times=times[kind]) for kind, each in first.items()][:_MOST_KINDS]


def pieces_of(event: Logged) -> Iterator[str | LoggedException]:
    """Each line that has any text, and each chain of tracebacks as one."""
    text = event.text
    if rf"{_HEADER}\n" in text:  # inside a line of JSON
        text = text.replace(r"\n", "\n").replace(r"\"", '"')
    lines = deque(text.splitlines())
    plain: list[str] = []
    while lines:
        line = lines.popleft()
        if line.endswith(_HEADER) and (chain := _take_chain(lines)):
            heading: list[str] = []
            while plain and len(heading) < 2 and _HEADING.search(plain[-1]):
                heading.insert(0, plain.pop())
            yield from plain
            yield _exception(event, heading, chain)
            plain = []
        elif line.strip():
            plain.append(_cut(line.rstrip()))
    yield from plain


def _take_chain(lines: deque[str]) -> list[_Traceback]:
    """Takes the rest of a traceback off the lines, with those that are chained or grouped."""
    chain, joined = [_Traceback()], False
    while lines:
        last, line = chain[-1], _GUTTER.sub("", lines[0])
        if lines[0].endswith(_HEADER) and (joined or line != lines[0]):
            chain, joined = [*chain, _Traceback()], False
        elif last.error:
            joined |= line.startswith(_CHAINED)
            if line == lines[0] and line.strip() and not line.startswith(_CHAINED):
                break
        elif frame := _FRAME.fullmatch(line):
            last.frames.append(_Frame(frame[1], frame[2], frame[3]))
        elif not last.frames:
            break
        elif not line.startswith(" "):
            last.error = line
        elif not last.frames[-1].source:
            last.frames[-1] = last.frames[-1]._replace(source=line.strip())
        lines.popleft()
    return [each for each in chain if each.frames]


def _exception(event: Logged, heading: list[str], chain: Sequence[_Traceback]) -> LoggedException:
    # A group only carries its members, and Starlette raises a lone member a second time.
    members = [each for each in chain if not each.error.partition(":")[0].endswith("Group")]
    chain = list({(each.error, each.frames[-1]): each for each in members or chain}.values())
    frames = [frame for each in chain for frame in each.frames]
    frame = next((each for each in reversed(frames) if each.is_own), frames[-1])
    place = f"{frame.file.rpartition('/')[2]}, line {frame.line}"
    place += f", in {frame.function}" if frame.function else ""
    lines: list[str] = []
    for each in chain:
        lines += ["That led to:" if lines else _HEADER, *_folded(each.frames), each.error]
    if len(lines) > _MOST_LINES:
        lines[1 : 2 - _MOST_LINES] = ["  ..."]
    error = _cut(chain[-1].error)
    return LoggedException(
        event.at, error, _cut(place), (*heading, *map(_cut, lines)), event.replica, event.device
    )


def _folded(frames: Sequence[_Frame]) -> Iterator[str]:
    """The user's own frames and the innermost, with a count in place of the rest."""
    for is_shown, same in groupby(frames, lambda frame: frame.is_own or frame is frames[-1]):
        if not is_shown:
            yield f"  ({counted(len(list(same)), 'frame')} in libraries)"
            continue
        for frame in same:
            function = f", in {frame.function}" if frame.function else ""
            yield f'  File "{frame.file}", line {frame.line}{function}'
            yield from [f"    {frame.source}"] * bool(frame.source)


def _cut(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 3]}..."
