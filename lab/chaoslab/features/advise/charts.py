"""What the charts of the advice say. Each is on the page, and is also a slide."""

from collections.abc import Callable, Sequence

from chaoslab.config.times import write_time
from chaoslab.features.advise import sentences as said
from chaoslab.features.advise.advice import Advice
from chaoslab_reports.render.charts.advice import Bar, BarChart
from chaoslab_reports.wording import capital

_WAIT = "Wait added to the job in the worst case (s)"


def harm_chart(advice: Advice) -> BarChart:
    own, bare = advice.forecasts[0], said.unguarded(advice)
    bars = [
        Bar(
            said.option(each),
            each.harmed.value,
            said.with_interval(each.harmed) + ", unclear" * each.is_unclear,
            (each.harmed.low, each.harmed.high),
            chosen=each is own,
            bad=said.harms_more(each, own),
        )
        for each in advice.forecasts
    ]
    topic = "People harmed a day"
    left = own.harmed.value or own.harmed.high
    claim = (
        f"Safeguards cut the daily harm of faults from {said.people(bare.harmed.value)} "
        f"to {'' if own.harmed.value else 'at most '}{said.people(left)}"
    )
    assumed = "Fault rates are assumed. " * any(rate.assumed for rate in advice.rates)
    return BarChart(
        [claim, topic] if said.harms_more(bare, own) else [topic],
        f"Of {said.per_day(advice)}, over HTTP/{own.settings.http}.",
        "People a day with a duplicate job, a missed result or a polling storm",
        bars,
        f"{said.question(advice)} {assumed}Lines are 95% confidence intervals, for those who meet "
        f"a fault. Red is significantly worse than the recommendation. {said.calm_bound(advice)} "
        f"{advice.stand_in}",
    )


def candidates_chart(advice: Advice) -> BarChart:
    found = advice.search
    bars = [
        Bar(
            f"{each.settings.words}, {said.timers(each.settings)}",
            each.wait,
            f"{said.wait(each.wait)}, {said.standing(advice, each)}",
            chosen=each is found.winner,
            bad=not found.meets_patience(each),
        )
        for each in found.candidates
    ]
    meeting = sum(map(found.meets_patience, found.candidates))
    count = f"{meeting} of {len(bars)} candidates meet" if meeting else "No candidate meets"
    claim = f"{count} a patience of {write_time(advice.patience_s)}"
    titles = [f"{claim}; use {found.winner.settings.words}"] * bool(meeting) + [claim]
    subtitle = f"Each with its own tuned timers. {said.question(advice)}"
    return BarChart(titles, subtitle, _WAIT, bars, *_limit(advice, bars))


def timer_chart(advice: Advice) -> BarChart | None:
    chosen = advice.recommendation
    timer, name = ("watchdog", "watchdog") if chosen.watchdog else ("request_timeout", "timeout")
    bars = [
        Bar(
            capital(said.timers(each.settings))
            + (f", heartbeat {each.settings.heartbeat:g} s" if each.settings.heartbeat else ""),
            each.worst.wait,
            said.wait(each.worst.wait),
            chosen=getattr(each.settings, timer) == getattr(chosen, timer),
            bad=each.worst.wait > advice.search.limit_s,
        )
        for each in said.variations(advice, timer)
    ]
    if not bars:
        return None
    own = next(bar for bar in bars if bar.chosen)
    dead = "subscription" if chosen.watchdog else "connection"
    claim = f"With a {name} of {getattr(chosen, timer):g} s, a dead {dead} costs {own.text}"
    subtitle = f"{capital(chosen.words)}. {said.question(advice)}"
    return BarChart([claim, f"The wait by {name}"], subtitle, _WAIT, bars, *_limit(advice, bars))


def _limit(advice: Advice, bars: Sequence[Bar]) -> tuple[str, float | None]:
    """The note on the limit, and where to mark it if any bar comes near."""
    limit, longest = advice.search.limit_s, max(bar.value for bar in bars)
    marked = 0 < limit < 1.2 * longest
    note = (
        f"{'Black marks: the limit of' if marked else 'The limit is'} {said.limit(advice)}, which "
        f"is the patience less a reserve. {'Red is over it. ' * (longest > limit)}"
        "Faults strike at their worst moment, and no packet is lost."
    )
    return note, limit if marked else None


CHARTS: dict[str, Callable[[Advice], BarChart | None]] = {
    "harm": harm_chart,
    "candidates": candidates_chart,
    "timer": timer_chart,
}
