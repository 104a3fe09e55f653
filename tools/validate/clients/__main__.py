"""Compare simulated devices with real OkHttp, Chromium and Firefox, through real nginx.

The cases run side by side for about 20 minutes, because some wait for TCP to give up. Neither side
has jitter or added delay. A case that differs while timers ran late is played again.

It exits 1 on a difference that is not a stated limit, 2 if it cannot run here, and 3 if all that
differed did so while the machine lagged.
"""

import argparse
import sys
from pathlib import Path

from tools.validate.clients.app_cases import APP_CASES
from tools.validate.clients.case import LONG_S, Case
from tools.validate.clients.comparison import MOST_ROUNDS, compare
from tools.validate.clients.recordings import Recordings
from tools.validate.clients.runtimes import missing_for_all_stacks
from tools.validate.clients.stack_cases import STACK_CASES
from tools.validate.clients.table import in_full, write
from tools.validate.workers import CannotRun, require_namespaces

CASES = [*STACK_CASES, *APP_CASES]
SHORT = (
    "`nat-drop`, `watchdog-only` / react-native / HTTP/2",
    "`nat-drop` / react-native / HTTP/2",
    "`nat-drop` / okhttp / HTTP/2",
    "`nat-drop` / firefox / HTTP/2",
    "`nat-drop`, WebSocket / chromium / HTTP/1.1",
    "Before a `POST`, idle for 12 s / chromium / HTTP/2",
    "`lost-response`, no key / chromium / HTTP/2",
    "`kill` while the job runs / react-native / HTTP/1.1",
    "`outage` / chromium / HTTP/2",
    "`deploy`: a stream goes on, and the next job has a new connection / react-native / HTTP/2",
    "Seven jobs at once / react-native / HTTP/2",
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m tools.validate.clients", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="for clients.csv and the histories")
    add("--short", action="store_true", help="a few cases on each stack, as in CI")
    add("--quick", action="store_true", help=f"leave out the cases that last over {LONG_S} s")
    add(
        "--only",
        action="append",
        metavar="TEXT",
        help='the cases that have this in their title, such as "Stream / firefox / HTTP/2"',
    )
    add("--reuse", action="store_true", help="take the real histories that DIR has already")
    add(
        "--rounds",
        type=int,
        default=MOST_ROUNDS,
        metavar="N",
        help="the most times to play a case that differs while the machine lags",
    )
    return parser


def _is_chosen(case: Case, options: argparse.Namespace) -> bool:
    return (
        (not options.short or case.title in SHORT)
        and (not options.quick or case.spec.scenario.duration <= LONG_S)
        and any(text.lower() in case.title.lower() for text in options.only or [""])
    )


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if not (cases := [case for case in CASES if _is_chosen(case, options)]):
        parser.error("no case is left. The titles are:\n" + "\n".join(c.title for c in CASES))
    recordings = Recordings(options.out.absolute() / "clients")
    recordings.folder.mkdir(parents=True, exist_ok=True)
    try:
        require_namespaces()
        if what := missing_for_all_stacks():
            raise CannotRun(f"It needs {what}")
        rows = compare(cases, recordings, reuse=options.reuse, rounds=options.rounds)
    except CannotRun as reason:
        print(f"The check with real clients cannot run here. {reason}.", file=sys.stderr)
        return 2
    path = options.out / "clients.csv"
    write(path, rows, recordings.versions())
    wrong = [row for row in rows if not row.agrees]
    for row in wrong:
        print(in_full(row))
    print(f"{len(rows) - len(wrong)} of {len(cases)} cases agree. See {path}.")
    if wrong and all(row.verdict == "LAGGED" for row in wrong):
        print("The machine lagged during the others. Try again with --reuse when it is quieter.")
        return 3
    return 1 if wrong or len(rows) < len(cases) else 0


if __name__ == "__main__":
    sys.exit(main())
