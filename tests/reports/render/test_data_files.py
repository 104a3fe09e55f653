import csv
import io
import json

from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt

from chaoslab_reports.history import events as h
from reports.made_up_histories import CONTROL, REMEDY, History
from reports.rendered import data_files, printed

AWKWARD = '=1+1 <b>|[red]x[/] `$a$` "q", \x1b[2J\nnext'

VERDICTS = [
    History(strategy="passes", expectations=REMEDY).operations().run(),
    History(strategy="fails", expectations=REMEDY).operations(shown=None).run(),
    History(h.LabLagged(1, "link", 2), strategy="lags", expectations=REMEDY).operations().run(),
    History(strategy="free").operations().run(),
]


def cases(runs, unfinished=0):
    document = JUnitXml.fromstring(data_files(runs, unfinished=unfinished)["junit.xml"].encode())
    return [case for suite in document for case in suite]


def test_operations_csv():
    run = History().operations(tap=0.12345).operations(jobs=0, shown=None).run()
    assert data_files([run])["operations.csv"].splitlines() == [
        "scenario,strategy,seed,device,kind,operation,"
        "submitted_at,jobs_created,server_done_at,shown_at,outcome,http,stack",
        "tunnel,careful,1,0,mobile,d0-1,0.123,1,10.000,11.000,shown,1.1,",
        "tunnel,careful,1,1,mobile,d1-1,0.000,0,,,lost,1.1,",
    ]


def test_results_json():
    run = History().operations(2, shown=10.1).operations(shown=None).run()
    document = json.loads(data_files([run])["results.json"])
    metrics = document["runs"][0].pop("metrics")
    entry = {"scenario": "tunnel", "strategy": "careful", "engine": "sim", "seed": 1, "devices": 3}
    entry |= {"simulated_s": 300, "wall_s": 0.25, "verdict": "none"}
    entry |= {"http": "1.1", "browser": None, "mobile": None}
    entry |= {"reasons": [], "limitations": [], "faults": []}
    missed = document["runs"][0].pop("over_exposed")["missed"]
    assert missed == {"count": 1, "rate": 0.333333, "low": 0.061492, "high": 0.79234}
    assert document.pop("reason").startswith("The run had no expectation that applied. Harm")
    opening = {"verdict": "none", "exit_status": 0, "limitations": []}
    assert document == {**opening, "format": 1, "runs": [entry]}
    assert (metrics["notice_p50_s"], metrics["notice_p99_s"]) == (0.1, None)
    assert repr(metrics["shown"]) == "2"
    assert metrics["radio_joules"] is None


def test_junit_shows_only_a_pass_as_a_pass():
    found = cases(VERDICTS)
    assert [[type(r) for r in case.result] for case in found] == [[], [Failure], [Error], [Skipped]]
    assert "expected shown = all, found 0 of 1" in found[1].result[0].message
    assert VERDICTS[1].replay in found[1].result[0].text


def test_the_summary_and_the_terminal_give_reasons_and_replay_commands():
    for text in (data_files(VERDICTS)["summary.md"], printed(VERDICTS)):
        assert "1 violated an expectation, 1 was inconclusive" in text
        assert "expected shown = all, found 0 of 1" in text
        assert "fell behind its clock" in text
        assert [run.replay in text for run in VERDICTS] == [False, True, True, False]


def test_an_interruption_is_said():
    assert "3 planned runs did not finish" in data_files(VERDICTS[:1], unfinished=3)["summary.md"]
    (error,) = cases(VERDICTS[:1], 3)[-1].result
    assert "3 planned runs did not finish" in error.message


def test_a_row_fits_on_one_line_of_80_columns():
    history = History(scenario="buffering-proxy", strategy="no-reconcile", expectations=CONTROL)
    lines = printed([history.operations(500, shown=None, progress_delay=1).run()]).splitlines()
    rows = [" ".join(line.split()) for line in lines]
    at = rows.index("no-reconcile BAD 500/500 never shown never pass")
    assert rows[at + 1] == "expected missed_terminal > 0"
    assert max(len(line) for line in lines if not line.startswith("PASS: ")) <= 80


def test_a_long_replay_command_stays_on_one_line():
    run = History(scenario="long " * 30, expectations=REMEDY).operations(shown=None).run()
    assert f"  {run.replay}" in printed([run]).splitlines()


def test_users_text_stays_text():
    runs = [History(scenario=AWKWARD, expectations=REMEDY).operations(shown=None).run()]
    files = data_files(runs)
    tamed = AWKWARD.replace("\x1b", "\ufffd").replace("\n", " ")
    assert list(csv.reader(io.StringIO(files["operations.csv"])))[1][0] == f"'{tamed}"
    assert json.loads(files["results.json"])["runs"][0]["scenario"] == AWKWARD
    assert cases(runs)[0].classname == tamed
    assert tamed in printed(runs)
    assert "\x1b" not in printed(runs)
    html = MarkdownIt("commonmark").enable("table").render(files["summary.md"])
    assert "<td>=1+1 &lt;b&gt;|[red]x[/] `$a$` &quot;q&quot;, \ufffd[2J next</td>" in html
    assert "<b>" not in html
