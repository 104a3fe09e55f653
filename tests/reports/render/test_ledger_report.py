"""How jobs' steps are shown: in tables, in a sweep and in an operation's story."""

from chaoslab_reports.analysis.timeline import timeline_of
from chaoslab_reports.history import events as h
from chaoslab_reports.render.sentences.sweeps import finding
from chaoslab_reports.render.sentences.timeline import describe, explanation
from reports.made_up_histories import History
from reports.made_up_sweeps import matrix_of, sweep_of
from reports.rendered import Page, chart_text, data_files, published, terminal


def crashed(takeover=5, *, refunds=True, steps=3, **start):
    """Twenty jobs, of which the first is cut short, is taken over and then fails."""
    history = History(steps=steps, **start).operations(done=50, shown=51, state="failed")
    history.operations(19).crash(3)
    if steps == 1:
        return history.step("work", 2, ends=False).step("work", 3 + takeover)
    history.step("reserve", 1).step("charge", 2, ends=False).step("charge", 3 + takeover)
    for at in (40, 42, 44):
        history.step("ship", at, effect=False)
    return history.step("refund", 46, effect=refunds).step("release", 48)


def backends(seed=1):
    for backend, takeover in (("pool", 3), ("bullmq", 30), ("temporal", 10)):
        for steps in (1, 3):
            keys = (
                h.SweptKey("server.workers", backend, None, "number"),
                h.SweptKey("job.steps", str(steps), steps, "number"),
            )
            metrics = ("takeover_s", "steps_repeated", "compensations_missed")
            yield crashed(
                takeover + seed / 10,
                refunds=backend != "bullmq",
                steps=steps,
                backend=backend,
                seed=seed,
                scenario=f"crash[server.workers={backend},job.steps={steps}]",
                point=h.SweepPoint("crash", keys, metrics),
            )


def test_a_run_with_a_ledger_has_its_table_everywhere():
    history, plain = crashed(refunds=False, backend="bullmq"), History().operations()
    files = published(history, only=["charts/harms.svg", "charts/timeline.svg"])
    assert b"| tunnel | careful | bullmq | 1 | 1 | 5.0 s |" in files["summary.md"]
    assert "careful bullmq 1 1 5.0 s" in " ".join(terminal([history]).split())
    for words in ("Time to take over", "careful: 1 of 20 uncompensated in tunnel"):
        assert words in Page(files).text
    assert "Compensations were missed in 1 of 1 case" in chart_text(files["charts/harms.svg"])
    assert "with 1 missed compensation" in chart_text(files["charts/timeline.svg"])
    assert "ompensation" not in Page(published(plain, only=[])).text + terminal([plain])


def test_a_strategy_that_held_up_does_not_hide_its_repeats():
    text = Page(published(crashed(), only=[])).text
    for words in (
        '"careful" did no harm',
        "1 step took effect again",
        "5.0 s",
        "not as a second job",
    ):
        assert words in text


def test_a_sweep_over_back_ends_says_where_there_is_no_value():
    histories = [*backends(1), *backends(2)]
    sweep = sweep_of(histories)
    assert finding(sweep, "compensations_missed").endswith(
        "though it went wrong at back end bullmq with steps per job 3; "
        "there is no value at steps per job 1"
    )
    assert "goes from 3.1 s at back end pool" in finding(sweep, "takeover_s")
    summary = data_files(matrix_of(histories).runs)["summary.md"]
    assert "careful | bullmq | 2 | \N{EN DASH} | 30.1 s to 30.2 s |" in summary


def test_the_story_tells_attempts_compensations_and_the_crash():
    history = crashed(refunds=False).step("reserve", 1, job="j1")
    story = timeline_of(history.events(), "d0-1")
    told = [describe(story, entry) for entry in story.entries]
    assert [text for actor, text in told if actor in ("worker", "fault")] == [
        'begins "reserve", which takes effect',
        'begins "charge", which takes effect',
        "worker-crash begins (enacted by the link)",
        'is killed in the middle of "charge"',
        "worker-crash ends",
        'begins "charge", which takes effect again',
        'tries "ship", with no effect (3 times, until 44.0 s)',
        'tries "refund" (to undo "charge"), with no effect',
        'begins "release" (to undo "reserve"), which takes effect',
    ]
    text = " ".join(explanation(history.run(), story).split())
    assert "Outcome: shown, with 1 missed compensation." in text
    assert 'Nothing undid the last effect of "charge".' in text
