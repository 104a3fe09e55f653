"""The comparison as a part of docs/fidelity.md."""

from collections import Counter

from chaoslab_reports.wording import counted
from tools.validate.clients.cases import HEARTBEAT_S, WATCHDOG_S
from tools.validate.clients.comparison import Comparison, Row
from tools.validate.clients.tally import SHOWN_WITHIN_S, Tally, shown_apart

_NOT_MEASURED = (
    "No phone was used. Node's `fetch` and sockets stand in for OkHttp and `NSURLSession`, so the "
    "mobile model's silent resend of a `POST` and its closing of idle connections are not "
    "confirmed. JavaScript cannot close them; that takes native code.",
    "The mobile model's watchdog hears any bytes, and it obeys a refused stream's `Retry-After`. "
    "`react-native-sse` passes on neither comments nor headers (read in its source), so with it "
    "heartbeats must be real events, as the reference server's are.",
    "Under Node, each `react-native-sse` stream opens a connection of its own, so its news can "
    "come a handshake later than the model's.",
    "The link is the model's on both sides, and the app's own socket is plain HTTP/1.1 on "
    "loopback. Pages are loaded outside the link; one that came from the API's origin would start "
    "with idle connections.",
    "`suspend`, TCP keep-alives, hidden tabs, long polling, Firefox and Safari were not compared.",
)


def fragment(comparison: Comparison) -> str:
    rows, versions = comparison.rows, comparison.versions
    verdicts = Counter(row.verdict for row in rows)
    apart = max((shown_apart(r.model, r.real) for r in rows if r.verdict == "same"), default=0.0)
    method = (
        f"The [JavaScript client](javascript.md) runs in Chromium {versions['Chromium']}, and on "
        f"`react-native-sse` {versions['react-native-sse']} under Node {versions['Node']} with "
        f"`xmlhttprequest` {versions['xmlhttprequest']}, behind the lab's link and gateway "
        "on the wall clock. A simulated device plays the same scenario, and both sides have "
        f"{HEARTBEAT_S} s heartbeats, a {WATCHDOG_S} s watchdog (longer for `offline`, none for "
        "`as-advised`) and no jitter, so that counts can be equal. They agree if outcomes, jobs "
        "and requests to each route at the gateway are equal, and each end is shown within "
        f"{SHOWN_WITHIN_S:g} s of the model's."
    )
    result = (
        f"Of {counted(len(rows), 'case')}, {verdicts['same']} agree, with ends shown at most "
        f"{apart:.2f} s apart. Stated limits: {verdicts['stated limit']}. "
        f"Other differences: {verdicts['DIFFERENT']}."
    )
    if comparison.played_again:
        result += (
            f" Played again, after differing while the machine lagged: {comparison.played_again}."
        )
    met = (row.case.limit for row in rows if row.verdict == "stated limit")
    limits = [*dict.fromkeys(limit.text for limit in met if limit), *_NOT_MEASURED]
    table = [
        "| Case | Real client | Model | Real | Agreement |",
        "|---|---|---|---|---|",
        *map(table_row, rows),
    ]
    parts = [method, result, "\n".join(table), "\n".join(f"- {text}" for text in limits)]
    return "\n\n".join(parts) + "\n"


def table_row(row: Row) -> str:
    runtime, verdict = row.case.runtime, row.verdict
    client = f"`{runtime}`" if runtime == "react-native-sse" else f"Chromium `{runtime}`"
    model, real = _cell(row.model), _cell(row.real)
    if verdict == "DIFFERENT":
        model, real = f"{model}; {_times(row.model)}", f"{real}; {_times(row.real)}"
    return f"| {row.case.name} | {client} | {model} | {real} | {verdict} |"


def _cell(tally: Tally) -> str:
    several = len(tally.outcomes) > 1
    outcomes = [f"{n} {name}" if several else name for name, n in Counter(tally.outcomes).items()]
    requests = [f"{n} {route}" for route, n in sorted(tally.requests.items(), key=_submit_first)]
    return f"{', '.join(outcomes)}; {counted(tally.jobs, 'job')}; {' + '.join(requests)}"


def _submit_first(item: tuple[str, int]) -> tuple[bool, str]:
    return item[0] != "submit", item[0]


def _times(tally: Tally) -> str:
    return "at " + ", ".join("never" if at is None else f"{at:.1f} s" for at in tally.shown_at)
