"""The advice in words: the verdict, each setting with its reason, and what was assumed."""

import math
from collections import defaultdict
from collections.abc import Iterator

from chaoslab.config.quantities import write_share
from chaoslab.config.times import Range, write_range, write_time
from chaoslab.features.advise import search
from chaoslab.features.advise.advice import Advice
from chaoslab.features.advise.forecast import Forecast, Interval
from chaoslab.features.advise.probes import Probe, Reading
from chaoslab.features.advise.rates import Rate
from chaoslab.features.advise.search import Candidate, Criterion, Variation
from chaoslab.features.advise.settings import LOOSEST_HEARTBEAT, Settings
from chaoslab.features.advise.sizing import calm_probe_s
from chaoslab.features.advise.trials import BACK_AFTER_S, RECOMMENDED, STAYS_S, job_settings
from chaoslab.features.advise.workload import Workload
from chaoslab.network.settings import describe_conditions
from chaoslab.scenario.describe import describe_gateway
from chaoslab_clients.stacks import STACKS, Stack
from chaoslab_reports.analysis.labels import transport_label
from chaoslab_reports.stats.comparison import compare_estimates
from chaoslab_reports.stats.confidence import Estimate
from chaoslab_reports.wording import capital, counted, listed, percent

HOW = "docs/how-to/javascript.md#a-dead-connection"
PROBES: dict[Probe, str] = {
    "submit-drop": "a NAT drop under the submit",
    "late-drop": "a NAT drop just before the job ends",
    "handover": "a handover",
    "background": "coming back from the background",
    "lost-response": "a lost response",
    "outage": "an outage",
}
LOST_ON: dict[Criterion, str] = {
    "harm": "harm in the worst case",
    "patience": "outlasts the patience",
    "delay": "slower with no fault",
    "progress": "shows less progress",
    "wait": "slower after a fault",
    "requests": "more requests",
    "bytes": "more bytes",
}
_UNGUARDED = {"as-advised": "no watchdog or fresh connection", "naive": "also no key or backoff"}


def wait(seconds: float | None) -> str:
    if seconds is None or seconds == math.inf:
        return "never shown"
    return f"{seconds:,.{int(seconds < 99.95)}f} s"


def people(count: float) -> str:
    """To two digits, which is all that the rates behind it can bear."""
    if 0 < count < 0.095:
        return "<0.1"
    return f"{float(f'{count:.2g}'):,.{int(0 < count < 9.95)}f}"


def with_interval(harmed: Interval) -> str:
    return f"{people(harmed.value)} ({people(harmed.low)} to {people(harmed.high)})"


def option(forecast: Forecast) -> str:
    if forecast.name in _UNGUARDED:
        return f"{forecast.name} ({_UNGUARDED[forecast.name]})"
    words = forecast.settings.transport_words
    return f"{words} (recommended)" if forecast.name == RECOMMENDED else words


def workload_words(workload: Workload) -> str:
    mix = workload.mix
    apps = listed(f"{write_share(share)} {kind}" for kind, share in mix.items())
    steps = f" in {workload.steps:,} steps" * (workload.steps > 1)
    parts = [
        f"jobs of {write_range(workload.typed_job)}{steps}",
        apps if len(mix) > 1 else f"a {next(iter(mix))} app",
        f"{workload.network_name} network",
    ]
    if every := workload.message_every:
        way = "up" if not workload.down_every else "each way" if workload.up_every else "down"
        parts.append(f"a message {way} every {write_time(every)}")
    return "; ".join(parts + ["nobody waits"] * (not workload.waits))


def assumptions(workload: Workload) -> Iterator[str]:
    link, job = workload.link, workload.job
    conditions = ", ".join(describe_conditions(link.rtt, link.loss, None, link.bandwidth))
    shared = " Web devices run on it too." * (len(workload.mix) > 1)
    yield f"Network ({workload.network_name}): {conditions}.{shared}"
    yield f"Proxy: {describe_gateway(workload.proxy)}."
    stacks = listed(workload.stacks_of(kind)[0].words for kind in workload.mix)
    others = [each.words for kind in workload.mix for each in workload.stacks_of(kind)[1:]]
    also = f" The timers were also tuned on {listed(others)}." * bool(others)
    yield f"Harm was measured on {stacks}.{also} Safari and iOS are unmeasured."
    if job != workload.typed_job:
        yield f"Jobs take {write_range(job)}, so that no timer keeps step with their end."
    if not workload.down_every:
        yield f"Progress events in each job: {job_settings(workload, job).progress_events}."
    if not workload.waits:
        leaves = "The app or tab is frozen" if "mobile" in workload.mix else "The tab is closed"
        yield (
            f"{leaves} within {write_time(STAYS_S)} of acceptance, and is back "
            f"{write_time(BACK_AFTER_S)} after the longest job ends. If it came back sooner, "
            "on-return would not learn the end until its next return."
        )
    elif any(rate.fault == "background" and rate.happens for rate in workload.rates):
        yield (
            f"An app in the background, or a frozen tab, is away for {write_time(workload.away)}, "
            "and its connections die silently."
        )
    if workload.proxy.buffering == "nginx":
        yield "The server sends X-Accel-Buffering: no, and does not compress its streams."
    yield f"Requests and bytes are for a job of {write_time(calm_probe_s(workload))} with no fault."


def stand_in(workload: Workload, job: Range) -> str:
    if job == workload.job:
        return ""
    return (
        f"Jobs of {write_range(job)} stood in for the end of yours. Earlier faults are taken to "
        "do what the earliest of those did, which the lower bounds leave out."
    )


def question(advice: Advice) -> str:
    marked = " (assumed)" * ("patience" in advice.assumed)
    even = " The even mix is assumed." * ("mix" in advice.assumed)
    return f"For {advice.workload}; patience {write_time(advice.patience_s)}{marked}.{even}"


def headline(advice: Advice) -> str:
    settings = advice.recommendation
    choice = f"{settings.words}, with a {timers(settings).replace(' ', ' of ', 1)}"
    # Without this the rest does not work, and it takes code that a reader may not expect.
    choice += " and fresh connections" * bool(variations(advice, "fresh_connection"))
    if advice.meets_patience:
        return f"Use {choice}"
    return f"No candidate meets a patience of {write_time(advice.patience_s)}. Nearest: {choice}"


def verdict(advice: Advice) -> str:
    """The worst wait against the patience, and if that is too long, what would be needed."""
    found, winner = advice.search, advice.search.winner
    if winner.wait == math.inf:
        text = f"The result was never shown {_when(winner)}."
    else:
        text = f"The worst case adds {wait(winner.wait)} to the wait, {_when(winner)}."
    if found.loss_allowance_s:
        text += f" Allow {write_time(found.loss_allowance_s)} more for lost packets."
    if advice.meets_patience:
        return text
    needs = []
    if (patience := found.patience_for(winner)) < math.inf:
        needs.append(f"a patience of {write_time(patience)}")
    if other := found.elsewhere:
        needs.append(f"{other.settings.words}, which adds {wait(other.wait)}")
    return f"{text} It would take {', or '.join(needs)}." if needs else text


def harm_summary(advice: Advice) -> str:
    own, bare = advice.forecasts[0], unguarded(advice)
    rates = ", at fault rates that we assumed" * any(rate.assumed for rate in advice.rates)
    return (
        f"Of {per_day(advice)}{rates}, the recommendation harms {with_interval(own.harmed)}. "
        f"With no watchdog or other remedy (as-advised): {with_interval(bare.harmed)}."
    )


def warnings(advice: Advice) -> Iterator[str]:
    """Where the fresh runs cast doubt on the search."""
    own, *others = advice.forecasts
    if own.is_unclear:
        yield (
            "The recommendation is not confirmed: a fault met no operation, or some were "
            "undecided. Those count as harmed. More --devices may settle it."
        )
    if better := [option(each) for each in others if harms_more(own, each)]:
        yield f"With lost packets and faults at random moments, {listed(better)} harmed fewer."


def harms_more(a: Forecast, b: Forecast) -> bool:
    """Whether the difference is significant."""
    one, other = (Estimate(x.harmed.value, x.harmed.low, x.harmed.high) for x in (a, b))
    return compare_estimates(one, other).result == "worse"


def tie(advice: Advice) -> str:
    tied = [each.settings.words for each in advice.search.candidates[1:] if not each.lost_on]
    order = (
        "A fixed order decided: HTTP/2 first, as the harder case for a dead connection, and then "
        f"what the usual advice picks ({transport_label(advice.usual.transport)})."
    )
    return f"It ties with {listed(tied, most=4)}. {order}" if tied else ""


def settings(advice: Advice) -> Iterator[tuple[str, str, str]]:
    """Each setting's name, its value, and what was measured for it."""
    chosen = advice.recommendation
    yield "Transport", chosen.transport_words, _transport_reason(advice)
    yield "Protocol", f"HTTP/{chosen.http}", _protocol_reason(advice)
    if chosen.heartbeat and chosen.watchdog:
        name = "Heartbeat" if chosen.record.streams else "Poll hold"
        yield name, write_time(chosen.heartbeat), _heartbeat_reason(advice)
        yield "Watchdog", f"{chosen.watchdog:g} s", _timer_reason(advice, "watchdog")
    else:
        yield "Watchdog", "none", "No stream, so no heartbeat either."
    yield "Timeout", f"{chosen.request_timeout:g} s", _timer_reason(advice, "request_timeout")
    backoff = f"1 s to {chosen.backoff_cap:g} s, full jitter"
    yield "Backoff", backoff, _timer_reason(advice, "backoff_cap")
    yield "Pings", f"every {chosen.ping:g} s" if chosen.ping else "off", _ping_reason(advice)
    yield "Fresh connection", "on" if chosen.fresh_connection else "off", _fresh_reason(advice)


def remedies(advice: Advice) -> Iterator[str]:
    """What `fresh_connection` takes on each stack, and what else the settings ask of the user."""
    chosen = advice.recommendation
    if chosen.fresh_connection:
        ways = (f"On {STACKS[name].words}, {_way_off(STACKS[name])}" for name in advice.stacks)
        yield f"Fresh connection. {' '.join(ways)} See {HOW}."
    if chosen.http == "1.1" and "web" in advice.mix:
        yield "HTTP/1.1 gives a browser six connections to an origin, for all its tabs."
    if chosen.record.own_socket and chosen.http == "2":
        yield "The WebSocket must have a connection of its own, so keep RFC 8441 off."
    if advice.steps > 1:
        yield (
            f"For {advice.steps:,} steps, the usual advice adds a workflow engine, which was not "
            "tested here: docs/results/findings.md#which-back-end."
        )


def rate(each: Rate) -> str:
    if not each.happens:
        return "never"
    return f"every {write_time(each.every_s)}" if each.every_s else f"in {write_share(each.share)}"


def calm_bound(advice: Advice) -> str:
    own = advice.forecasts[0]
    if not own.unseen:
        return "The figures include harm that came with no fault."
    calm = sum(each.operations for each in own.tested if each.situation == "calm")
    if any(each.harmed for each in own.tested if each.situation == "calm"):
        return f"Harm with no fault, too rare to be seen, could add {people(own.unseen)} a day."
    return (
        f"With no fault, the recommendation harmed 0 of {calm:,}; harm too rare to show in so few "
        f"could add up to {people(own.unseen)} a day."
    )


def method(advice: Advice) -> Iterator[str]:
    found, margin = advice.search, write_time(search.wait_margin(advice.patience_s))
    lost = f", and {write_time(found.loss_allowance_s)} for lost packets"
    yield (
        "Each candidate met each fault at its worst moment, with no packet loss and the longest "
        "backoff, so luck plays no part. Each timer got the loosest value that kept the added "
        f"wait within {limit(advice)}: the patience, less {percent(search.RESERVE)}"
        f"{lost * bool(found.loss_allowance_s)}."
    )
    yield (
        "These decide, in turn: harm; meeting the patience; the delay with no fault (by over "
        f"{write_time(search.DELAY_MARGIN_S)}); progress seen (by {search.PROGRESS_MARGIN * 100:g} "
        f"points); the wait after a fault (by {margin}); "
        f"requests and then bytes (by {percent(search.COST_MARGIN)}, and requests by "
        f"{search.REQUESTS_MARGIN} more). Any smaller difference is a tie."
    )
    yield (
        f"A tie goes to HTTP/2, then to the usual advice's pick ({advice.usual.transport}, since "
        f"{advice.usual.rule}), then to SSE, long polling, WebSocket, poll and sync in that order."
    )
    yield from (f"Left out: {name}, since {why}." for name, why in found.left_out.items())


def limit(advice: Advice) -> str:
    return write_time(max(0.0, advice.search.limit_s))


def variations(advice: Advice, setting: str) -> list[Variation]:
    return [each for each in advice.search.variations if each.setting == setting]


def timers(each: Settings) -> str:
    """The one that matters most."""
    if each.watchdog:
        return f"watchdog {each.watchdog:g} s"
    return f"timeout {each.request_timeout:g} s"


def unguarded(advice: Advice) -> Forecast:
    return next(each for each in advice.forecasts if each.name == "as-advised")


def per_day(advice: Advice) -> str:
    return f"{counted(advice.per_day, 'operation')} a day" + " (assumed)" * (
        "per_day" in advice.assumed
    )


def standing(advice: Advice, candidate: Candidate) -> str:
    if candidate is advice.search.winner:
        return "recommended" if advice.meets_patience else "nearest"
    return LOST_ON[candidate.lost_on] if candidate.lost_on else "a tie"


def _when(candidate: Candidate) -> str:
    worst = candidate.worst
    if not worst or worst.wait < candidate.delay:
        return "with no fault"
    return f"after {PROBES[worst.probe]}{_on(candidate, worst)}"


def _on(candidate: Candidate, worst: Reading) -> str:
    """Names the stack, if another did clearly better."""
    peers = (each.wait for each in candidate.readings if each.probe == worst.probe)
    return f" on {STACKS[worst.stack].words}" * (min(peers) + 1 < worst.wait)


def _transport_reason(advice: Advice) -> str:
    alike = defaultdict[str, list[str]](list)
    for each in advice.search.candidates[1:]:
        if each.settings.http == advice.recommendation.http and not each.settings.fallback:
            alike[standing(advice, each)].append(each.settings.transport_words)
    return " ".join(f"{capital(listed(names))}: {why}." for why, names in alike.items())


def _heartbeat_reason(advice: Advice) -> str:
    tried = [each.settings.heartbeat for each in variations(advice, "watchdog")]
    if tried and tried[0] == advice.recommendation.heartbeat != LOOSEST_HEARTBEAT:
        return "Well under the idle timeout of the proxy or the stack."
    return "Two fit in the watchdog."


def _protocol_reason(advice: Advice) -> str:
    chosen = advice.recommendation
    for each in advice.search.candidates[1:]:
        if each.settings.transport_words == chosen.transport_words:
            if each.lost_on in ("harm", "patience", "wait"):
                return f"HTTP/{each.settings.http}: {wait(each.wait)} {_when(each)}."
            return f"HTTP/{each.settings.http}: {standing(advice, each)}."
    return "As you asked."


def _timer_reason(advice: Advice, timer: str) -> str:
    tried, value = variations(advice, timer), getattr(advice.recommendation, timer)
    values = [getattr(each.settings, timer) for each in tried]
    if value not in values:
        return "No fault that was tried bears on it."
    place = values.index(value)
    after = "an outage" if timer == "backoff_cap" else "a fault"
    text = f"Worst wait after {after}: {wait(tried[place].worst.wait_s)}"
    if place:
        looser = wait(tried[place - 1].worst.wait_s)
        return f"{text}. With {values[place - 1]:g} s it would be {looser}."
    if not tried[1:] or tried[0].worst.wait <= advice.search.winner.target_s:
        return f"{text}."
    return f"{text}; no shorter one cures that."


def _ping_reason(advice: Advice) -> str:
    if not (tried := variations(advice, "ping")):
        native = any(STACKS[name].sets_pings for name in advice.stacks)
        if native and advice.recommendation.http == "2":
            return "None was tried."
        return "HTTP/1.1 has none." if native else "A page cannot set them."
    off, on = tried
    if advice.recommendation.ping:
        return f"Without them, a native app's worst wait is {wait(off.worst.wait_s)}."
    more = (on.radio_joules or 0) / (off.radio_joules or 1) - 1
    energy = f", for {more:.0%} more radio energy" * (more >= 0.01)
    return (
        f"With one every {on.settings.ping:g} s, a native app would wait "
        f"{wait(on.worst.wait_s)}{energy}."
    )


def _fresh_reason(advice: Advice) -> str:
    if not advice.recommendation.fresh_connection:
        return "It shortened no wait."
    if not (tried := variations(advice, "fresh_connection")):
        return "It leaves idle connections that died in the pool."
    worst = tried[0].worst
    return f"Without it, on {STACKS[worst.stack].words}: {wait(worst.wait_s)}."


def _way_off(stack: Stack) -> str:
    if stack.sets_pings:
        return "renew the pool after each timeout and on coming back, which takes native code."
    if stack.renews_pool:
        return "renew the pool from the page, not a worker, after each timeout."
    assert stack.silence_ping, f"{stack.name} has no way off a dead connection"
    within = write_time(stack.silence_ping.within)
    return f"a page has no way: the browser leaves a dead one {within} after a retry."
