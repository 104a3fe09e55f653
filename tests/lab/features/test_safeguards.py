"""`chaoslab safeguards`: its scenarios, and the command as a user meets it."""

import html
import re
import shlex
from dataclasses import replace

import pytest

from chaoslab.engines.sim.engine import simulate
from chaoslab.errors import UsageError
from chaoslab.faults.record import fault_types
from chaoslab.features.safeguards import FAULT_KINDS, FULL_GRID, SWITCHED_OFF, select_trials
from chaoslab.store.run_folder import RunFolder
from chaoslab_clients.backoff import FIXED
from chaoslab_clients.strategy import NO_REMEDIES, Strategy
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as history
from chaoslab_reports.history.stored import decode
from lab_runs import chaoslab


def all_on(transport, http="1.1"):
    specs = select_trials([transport], [], devices=2, seed=1, http=http)
    return [spec for spec in specs if spec.trial.without is None and spec.scenario.faults]


def test_every_kind_of_fault_is_in_the_grid():
    # On the pool a worker's crash is a restart, and the other two are for races in a server.
    kinds = set(fault_types()) - {"worker-crash", "backlog", "slow-server"}
    assert set(FAULT_KINDS) == kinds
    assert select_trials(["sse"], ["kill"], devices=1, seed=1)[0].trial.fault_kinds == len(kinds)


def test_each_run_differs_from_all_on_in_one_switch():
    for spec in select_trials([], ["kill"], devices=1, seed=1):
        full = vars(Strategy(transport=spec.trial.transport))
        changed = [key for key, value in vars(spec.strategy).items() if value != full[key]]
        if spec.strategy.watchdog is None:  # the remedies go with it
            changed = [key for key in changed if key not in NO_REMEDIES]
        assert changed == list(SWITCHED_OFF.get(spec.trial.without, ()))


def test_each_fault_meets_every_operation_at_the_moment_that_it_is_named_for():
    for spec in all_on("sse"):
        events = simulate(spec)
        run = assess(events)
        assert run.verdict == "none"
        accepted = {e.operation: e.at for e in events if isinstance(e, history.Accepted)}
        for operation in run.operations:
            (window,) = (w for w in run.fault_windows if w.began.device in (None, operation.device))
            began, done = window.began.at, operation.server_done_at
            assert {
                "submit": began < accepted[operation.id] and operation.submitted_at <= window.end,
                "wait": accepted[operation.id] < began <= window.end < done,
                "end": accepted[operation.id] < began < done < window.end,
            }[spec.trial.situation.rpartition("-")[2]], spec.scenario.name


@pytest.mark.parametrize("transport", [name for name in FULL_GRID if FULL_GRID[name]])
def test_a_switch_that_a_transport_never_reads_changes_no_event(transport):
    assert FULL_GRID[transport] == ("watchdog", "resume")
    for spec in all_on(transport):
        off = {spec.strategy_name: replace(spec.strategy, watchdog=None, resume=False)}
        twin = replace(spec, scenario=replace(spec.scenario, strategies=off))
        assert simulate(twin)[1:] == simulate(spec)[1:]


def test_no_harm_comes_without_the_switches_that_are_said_not_to_apply():
    # As the grid has them, but that the watchdog does not take the remedies along.
    off = {"idempotency_key": False, "retries": 0, "watchdog": None, "backoff": FIXED}

    def seen(spec, kind):
        operations = assess(simulate(spec)).operations
        return [(o.outcome, o.jobs_created) for o in operations if o.kind == kind]

    for spec in all_on("sse", http="2"):
        for kind, names in spec.trial.unused.items():
            keys = {key: off.get(key, False) for name in names for key in SWITCHED_OFF[name]}
            strategies = {spec.strategy_name: replace(spec.strategy, **keys)}
            twin = replace(spec, scenario=replace(spec.scenario, strategies=strategies))
            assert seen(twin, kind) == [("shown", 1)], (spec.scenario.name, kind)


def test_a_fault_that_cuts_streams_is_tried_without_resume():
    specs = select_trials(["sse"], ["stream-cap"], devices=1, seed=1)
    assert {"watchdog", "resume"} <= {spec.trial.without for spec in specs}


def test_the_nat_drop_comes_late_enough_to_show_what_firefox_needs():
    specs = select_trials(["sse"], ["nat-drop"], devices=1, seed=1, http="2", browser="firefox")
    late = (spec for spec in specs if spec.trial.situation == "nat-drop-wait")
    missed = {s.trial.without for s in late if assess(simulate(s)).metrics["missed_terminal"]}
    assert missed == {"watchdog", "fresh_connection"}


def test_the_options_choose_the_protocol_and_the_stacks():
    def setups(**options):
        specs = select_trials(["sse"], ["nat-drop"], devices=2, seed=1, **options)
        return {(s.scenario.network.http, *(e.name for e in s.stacks.values())) for s in specs}

    assert setups() == {(http, "chromium", "react-native") for http in ("1.1", "2")}
    assert setups(http="2", mobile="okhttp", browser="firefox") == {("2", "firefox", "okhttp")}


@pytest.mark.parametrize(
    ("transports", "faults", "devices", "said"),
    [
        (["websockets"], [], 1, '--transport: .*Did you mean "websocket"'),
        ([], ["flood"], 1, "--fault: found 'flood', expected one of network, nat-drop"),
        ([], [], 0, "--devices"),
    ],
)
def test_a_mistake_names_its_option(transports, faults, devices, said):
    with pytest.raises(UsageError, match=said):
        select_trials(transports, faults, devices=devices, seed=1)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The folder is moved after the run, to a name that a shell would split."""
    home = tmp_path_factory.mktemp("safeguards")
    options = "--transport SSE --transport sync --fault nat_drop --devices 6 --seed 3 --out first"
    done = chaoslab("safeguards", *options.split(), cwd=home)
    assert done.returncode == 0, done.stderr
    return done, (home / "first").rename(home / "my grid")


def test_it_tells_the_transports_apart(made):
    done, out = made
    text = (out / "safeguards.md").read_text()
    wait = text[text.index("**nat-drop-wait**") :]
    assert "| key | does not apply | **needed: 3 duplicated** |" in wait
    assert "| watchdog | **needed: 3 missed** | does not apply |" in wait
    stacks = "--mobile react-native --browser chromium"
    assert f"--seed 3 --transport sse --transport sync {stacks} --fault nat-drop\n" in text
    assert "With fewer than 8 devices, no change in time or load can show" in text
    assert "SSE needs the watchdog" in " ".join(done.stdout.split())
    assert done.stdout.endswith("Report: first/report.html\n")


def test_report_rebuilds_the_grid_with_replay_commands_that_work(made):
    done, out = made
    charts = [f"charts/safeguard{end}.{kind}" for end in ("s", "-costs") for kind in ("png", "svg")]
    before = {name: (out / name).read_bytes() for name in ("safeguards.md", *charts)}
    for name in before:
        (out / name).unlink()
    again = chaoslab("report", out.name, cwd=out.parent)
    assert again.stdout == done.stdout.replace("first/", "my grid/")
    assert {name: (out / name).read_bytes() for name in before} == before

    page = (out / "report.html").read_text()
    commands = [html.unescape(found) for found in re.findall("<pre>(chaoslab run .*?)<", page)]
    folder = RunFolder.open(out)
    runs = folder.assess()
    assert len(set(commands)) == len(runs)
    assert set(re.findall('href="#([^"]*--[^"]*)"', page)) == set(
        re.findall('id="([^"]*--[^"]*)"', page)
    )
    (command,) = (each for each in commands if "drop-wait-http2" in each and "no-watchdog" in each)
    assert chaoslab(*shlex.split(command)[1:], "--out", "again", cwd=out.parent).returncode == 0
    (replayed,) = (out.parent / "again" / "histories").iterdir()
    (original,) = (out / "histories").glob("*drop-wait-http2--sse-no-watchdog*")
    assert decode(replayed.read_bytes())[1:] == decode(original.read_bytes())[1:]


def test_explain_tells_a_cell_s_story(made):
    _, out = made
    told = chaoslab("explain", out, "--scenario", "nat-drop-wait", "--strategy", "sync-no-key")
    assert told.stdout.count("makes job") == 2
