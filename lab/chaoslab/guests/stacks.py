"""Where a guest process was, from what Python's faulthandler wrote."""

import re
import traceback
from pathlib import Path

import chaoslab_guest

_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_LIBRARY = re.compile(r"^<|/(site|dist)-packages/|/lib/python3\.\d+t?/")
_GUEST_PACKAGE = str(Path(chaoslab_guest.__file__).parent)
_MOST_FRAMES = 6


def describe_stack(dump: str) -> tuple[str, bool]:
    """The running thread's calls, as a traceback; and whether any of them is the user's own.

    It shows the user's own frames, and the last one of a library that they led to.
    """
    threads = [_FRAME.findall(part) for part in _unescaped(dump).split("\n\n")]
    running = [each for each in threads if each and not each[0][0].endswith("/scheduler.py")]
    for frames in running:
        frames = [frame for frame in frames if not frame[0].startswith(_GUEST_PACKAGE)]
        own = [frame for frame in frames if not _LIBRARY.search(frame[0])]
        if own:
            return _format(frames[:1] * (frames[0] != own[0]) + own[:_MOST_FRAMES]), True
    return _format(running[0][:_MOST_FRAMES] if running else []), False


def _unescaped(dump: str) -> str:
    return re.sub(r"\\(x..|u.{4}|U.{8})", lambda found: chr(int(found[1][1:], 16)), dump)


def _format(frames: list[tuple[str, str, str]]) -> str:
    summaries = [traceback.FrameSummary(file, int(line), name) for file, line, name in frames]
    return "".join(traceback.StackSummary.from_list(summaries[::-1]).format()).rstrip()
