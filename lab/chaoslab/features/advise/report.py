"""The report of `advise`: the terminal's text, summary.md, report.html and the slides."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from chaoslab.features.advise import sentences as said
from chaoslab.features.advise.advice import Advice
from chaoslab.features.advise.forecast import Forecast, Tested
from chaoslab.features.advise.rates import FAULTS, Rate
from chaoslab.features.advise.trials import RECOMMENDED, UNGUARDED
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.checker.run import Run
from chaoslab_reports.render import document as doc
from chaoslab_reports.render.outputs import report_of
from chaoslab_reports.wording import kilobytes, listed, number, percent

SLIDES = "slides"

_CHARTS = ("harm", "candidates", "timer")
_HARM_HEADINGS = {
    "duplicated": "Duplicate job",
    "late": "Shown late",
    "never_shown": "Never shown",
    "storming": "Polling storm",
    "other": "Other harm",
    "undecided": "Undecided",
}
_ALWAYS_ON = (
    "Always on: an idempotency key, retries, resuming from the last event, a status request on "
    "coming back, and a saved operation."
)


def report_files(
    advice: Advice, folder: RunFolder, runs: Sequence[Run]
) -> Iterator[tuple[str, bytes]]:
    """The usual data files of the runs, and the advice's own pages, charts and slides."""
    from chaoslab.features.advise.charts import CHARTS  # Matplotlib is slow to import
    from chaoslab_reports.render.charts.advice import for_slide

    document = advice_document(advice)
    yield from replace(report_of(runs, folder.history_of), document=document).files()
    for place, name in enumerate(_CHARTS, 1):
        if chart := CHARTS[name](advice):
            yield f"{SLIDES}/{place}-{name}.png", for_slide(chart)


def advice_document(advice: Advice) -> doc.Document:
    figures = {name: doc.Figure(name, partial(_draw, name, advice)) for name in _CHARTS}
    settings = doc.Definitions(
        [
            (name, (doc.Phrase(value, strong=True), doc.Phrase(f". {why}".rstrip(), "muted")))
            for name, value, why in said.settings(advice)
        ]
    )
    verdict = doc.Paragraph(said.verdict(advice))
    harm = doc.Paragraph(said.harm_summary(advice))
    notes = doc.Bullets([*filter(None, [said.tie(advice)]), *said.remedies(advice), _ALWAYS_ON])
    code = doc.Code(advice.to_paste.splitlines(), "toml")
    to_paste = doc.Details("To paste into a scenario", [code])
    left = doc.Section("", [settings, harm, to_paste, replace(notes, tone="muted")])
    return doc.Document(
        title="Which pattern, with which timers?",
        question=said.question(advice),
        headline=said.headline(advice),
        answer=[
            *map(doc.Notice, said.warnings(advice)),
            verdict,
            doc.on_page([doc.SideBySide([left, doc.Gallery([figures["harm"]])])]),
            doc.Only(["markdown"], [harm]),
            doc.off_page([settings, notes, code]),
        ],
        evidence=[
            doc.Only(["terminal"], _in_brief(advice)),
            doc.Only(doc.OFF_TERMINAL, _evidence(advice, figures)),
        ],
        figures=lambda: [*figures.values()],
    )


def _draw(name: str, advice: Advice) -> doc.Chart | None:
    from chaoslab.features.advise.charts import CHARTS
    from chaoslab_reports.render.charts.advice import for_page

    chart = CHARTS[name](advice)
    return for_page(chart) if chart else None


def _in_brief(advice: Advice) -> Iterator[doc.Block]:
    yield doc.Paragraph(said.question(advice))
    yield doc.Section(_harm_title(advice), [_harm_table(advice)])
    rates = [
        f"{kind}: "
        + ", ".join(
            f"{rate.fault} {said.rate(rate)}{'*' * rate.assumed}"
            for rate in advice.rates
            if rate.kind == kind
        )
        for kind in advice.mix
    ]
    marks = " * is assumed: give yours with --rate." * any(rate.assumed for rate in advice.rates)
    yield doc.Paragraph(f"Rates on {'. On '.join(rates)}.{marks} {_harm_notes(advice)}", "muted")


def _evidence(advice: Advice, figures: dict[str, doc.Figure]) -> Iterator[doc.Block]:
    forced = (
        f"Each fault was forced on {advice.devices:,} devices for each option, at random moments "
        "and with lost packets, in runs that had no part in the choice. The results are weighted "
        "by these rates. A wait is what the fault added, and never is not by the end of the run."
    )
    yield doc.chapter(
        "harm",
        _harm_title(advice),
        _harm_table(advice),
        doc.Paragraph(_harm_notes(advice), "muted"),
        doc.Paragraph(forced),
        _rates_table(advice),
        doc.Details("Fault by fault", [_faults_table(advice)]),
        link="Harm",
    )
    yield doc.chapter(
        "candidates",
        "Why this one",
        doc.Gallery([figures["candidates"], figures["timer"]]),
        doc.Details("Every candidate", [_candidates_table(advice)]),
        doc.Details("How it was chosen", [doc.Bullets([*said.method(advice)])]),
    )
    seed = f" --seed {advice.seed}" * (advice.seed != 1)
    again = doc.ShellCommand(advice.command + seed)
    yield doc.chapter("assumptions", "Assumptions", doc.Bullets(advice.assumptions), again)


def _harm_title(advice: Advice) -> str:
    return f"People harmed, of {said.per_day(advice)}, over HTTP/{advice.recommendation.http}"


def _harm_notes(advice: Advice) -> str:
    unclear = [said.option(each) for each in advice.forecasts if each.is_unclear]
    notes = [
        "In brackets: the 95% confidence interval.",
        said.calm_bound(advice),
        f"What was undecided or untested counts as harm, for {listed(unclear)}." * bool(unclear),
        advice.stand_in,
    ]
    return " ".join(filter(None, notes))


def _harm_table(advice: Advice) -> doc.Table:
    own = advice.forecasts[0]
    rare = [h for h in ("other", "undecided") if not any(f.by_harm[h] for f in advice.forecasts)]
    harms = [harm for harm in _HARM_HEADINGS if harm not in rare]

    def row(each: Forecast) -> list[doc.Cell | str]:
        tone: doc.Tone = "bad" if said.harms_more(each, own) else "plain"
        long = said.option(each)
        name = (
            doc.Phrase(long, media=doc.OFF_TERMINAL),
            doc.Phrase(_short(each), media=["terminal"]),
        )
        return [
            doc.Cell(name),
            doc.Cell(said.with_interval(each.harmed), "unclear" if each.is_unclear else tone),
            *(said.people(each.by_harm[harm]) for harm in harms),
            said.wait(each.longest_wait).removesuffix(" shown"),
        ]

    headings = ["Harmed a day", *(_HARM_HEADINGS[harm] for harm in harms), "Longest wait"]
    columns = [doc.Column("Option"), *(doc.Column(each, figures=True) for each in headings)]
    return doc.Table(columns, [row(each) for each in advice.forecasts])


def _short(forecast: Forecast) -> str:
    return forecast.name if forecast.name in (RECOMMENDED, *UNGUARDED) else said.option(forecast)


def _rates_table(advice: Advice) -> doc.Table:
    rates = {(rate.fault, rate.kind): rate for rate in advice.rates}

    def cell(rate: Rate) -> doc.Cell:
        return doc.Cell(said.rate(rate) + (" (assumed)" if rate.assumed else " (yours)"))

    faults = [fault for fault in FAULTS if any(rate.fault == fault for rate in advice.rates)]
    columns = [doc.Column("Fault"), *(doc.Column(f"On {kind}", True) for kind in advice.mix)]
    return doc.Table(columns, [[f, *(cell(rates[f, kind]) for kind in advice.mix)] for f in faults])


def _faults_table(advice: Advice) -> doc.Table:
    def row(option: Forecast, each: Tested) -> list[doc.Cell | str]:
        harms = ", ".join(f"{n:,} {harm.replace('_', ' ')}" for harm, n in each.harms.items())
        waits = (each.median_wait_s, each.longest_wait_s)
        return [
            said.option(option),
            doc.Cell(f"{each.harmed:,} of {each.operations:,}", note=harms),
            *(said.wait(wait) if each.operations else "untested" for wait in waits),
            said.people(each.people_a_day),
        ]

    groups: dict[str, list[doc.TableRow]] = {}
    for option in advice.forecasts:
        for each in option.tested:
            groups.setdefault(f"{each.situation}, on {each.kind}", []).append(row(option, each))
    headings = ("Harmed", "Median wait", "Longest wait", "People a day")
    columns = [doc.Column("Option"), *(doc.Column(each, figures=True) for each in headings)]
    return doc.Table(columns, groups, group_heading="Fault")


def _candidates_table(advice: Advice) -> doc.Table:
    headings = ("Watchdog", "Timeout", "Backoff cap", "Worst wait", "With no fault")
    headings_of_cost = ("Progress seen", "Requests", "Bytes")
    rows: list[doc.TableRow] = [
        [
            each.settings.words,
            said.standing(advice, each),
            f"{each.settings.watchdog:g} s" if each.settings.watchdog else "none",
            f"{each.settings.request_timeout:g} s",
            f"{each.settings.backoff_cap:g} s",
            said.wait(each.wait),
            said.wait(each.delay),
            percent(each.calm.progress_seen),
            number(each.calm.requests),
            kilobytes(each.calm.bytes),
        ]
        for each in advice.search.candidates
    ]
    figures = (doc.Column(each, figures=True) for each in (*headings, *headings_of_cost))
    return doc.Table([doc.Column("Candidate"), doc.Column("Standing"), *figures], rows)
