"""The section of docs/fidelity.md. Every figure in it comes from the run."""

import math
import platform

from .cases import CASES, HISTORY_EVENTS
from .comparison import TIMER_SHARE, Comparison, Findings, percentile, share_within
from .rows import KEEP_ALIVE_S, RETRIES, RTT_S

CHART = "loss.png"
SLOW_S = 10.0


def fragment(findings: Findings) -> str:
    kernel, first = findings.kernel, findings.rows[0]
    trials = sum(len(each.kernel) for each in findings.rows)
    rows = "\n".join(map(_row, findings.rows))
    controls = "\n".join(
        f"| {CASES[each.row.case][1]} | {each.row.conditions} | {wrong.conditions} | {_gap(each)} "
        f"| {'**Not noticed**' if each.agrees else 'Rejected'} |"
        for wrong, each in findings.controls
    )
    return f"""\
The real client and server talk across two private network namespaces, on Linux \
{platform.release().partition("-")[0]} with cubic. nftables
drops the packets: {kernel.dropped:,} in {trials:,} trials. A relay adds the round trip of \
{RTT_S * 1000:.0f} ms, so netem is not needed, and
marks the packets that meet a [bad spell](model.md#bursty-loss). The same code then runs over the \
link model.
The command is `python -m tools.validate.loss --out DIR`. It needs `nft`, `ip`, `nsenter`, \
`/dev/net/tun`, and root or
user namespaces.

![The share of trials that have ended by each time, in the model and on Linux](fidelity/{CHART})

Each pair is the model, then Linux. The gap is the largest difference in the share of trials ended \
by any time,
in points. Before it is taken, times may differ by {TIMER_SHARE:.1%}, the coarseness of Linux's \
timers. Linux's may be a further
{first.stretch - TIMER_SHARE:.1%} and {kernel.lag * 1000:.0f} ms longer, for the lag of the relay \
and the event loop in this run. A row agrees if chance
explains its gap (Kolmogorov-Smirnov), so a smaller error than the one allowed could go unseen.
A trial is "unfinished" after {first.row.patience:g} s, or later where the case needs it.

| Case | Loss | Trials | Median, s | 90th percentile, s | Over {SLOW_S:g} s \
| Gap (allowed) | Verdict |
|---|---|---|---|---|---|---|---|
{rows}

A model that is wrong on purpose must be rejected:

| Case | Loss on Linux | Loss in the model | Gap (allowed) | Verdict |
|---|---|---|---|---|
{controls}

Limits:

- The model's timers are exact, and Linux rounds its own up.{_lateness(findings)}
{_streams(findings)}\
- The model lets writes made at one instant share a packet, so the server's socket is corked to \
match. Bare
  Hypercorn sends a response's head and body apart, which gives loss two chances.
- To fit the run, both sides have `tcp_retries2` at {RETRIES} and keep-alives every \
{KEEP_ALIVE_S} s. The usual 15 retries and 45 s
  follow by the same rules, but were not timed. Nor was giving up on a closed socket.
- The bursts are of the model's own shape. This checks what TCP makes of them, not that a radio \
has them.
- There is no TLS, gateway or bandwidth limit here. The long history has {HISTORY_EVENTS} events. \
[The link](model.md#against-real-tcp)
  has TLS-sized handshakes, other round trips and longer tails.
"""


def _row(each: Comparison) -> str:
    sides = each.model, each.kernel
    verdict = "Agrees" if each.agrees else "A stated limit" if each.row.limit else "**Disagrees**"
    cells = (
        CASES[each.row.case][1],
        each.row.conditions,
        " / ".join(f"{len(side):,}" for side in sides),
        *(" / ".join(_time(percentile(side, p)) for side in sides) for p in (50, 90)),
        " / ".join(f"{1 - share_within(side, SLOW_S):.1%}" for side in sides),
        _gap(each),
        verdict,
    )
    return f"| {' | '.join(cells)} |"


def _time(seconds: float) -> str:
    if math.isinf(seconds):
        return "unfinished"
    return f"{seconds:.2f}" if seconds < 10 else f"{seconds:.1f}"


def _gap(each: Comparison) -> str:
    return f"{each.gap * 100:.1f} ({each.allowed * 100:.1f})"


def _streams(findings: Findings) -> str:
    limit = 3 * RTT_S
    return "".join(
        f"- On a stream at {each.row.conditions} loss the model is a little slow, in repeated runs "
        f"and for a reason not found.\n  It had {share_within(each.model, limit):.0%} of ends "
        f"shown within {limit:g} s here, and Linux {share_within(each.kernel, limit):.0%}.\n"
        for each in findings.rows
        if each.row.case == "event" and each.row.limit
    )


def _lateness(findings: Findings) -> str:
    """From the rows in which nothing is left to chance."""
    shares = [
        percentile(each.kernel, 50) / percentile(each.model, 50) - 1
        for each in findings.rows
        if each.row.loss in (0, 1)
    ]
    if not shares or not all(map(math.isfinite, shares)):
        return ""
    return (
        "\n  On silent connections, Linux's median differed from the model's by "
        f"{min(shares):+.0%} to {max(shares):+.0%}, lag included."
    )
