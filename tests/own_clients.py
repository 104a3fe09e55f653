"""Users' own Python clients for tests: the sound example, flawed forms of it, and small ones."""

from pathlib import Path
from textwrap import dedent

from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import load
from chaoslab.systems.target.against import against_app
from chaoslab.target_file.load import load_target
from chaoslab_reports.checker.run import assess
from lab_runs import Played

EXAMPLES = Path(__file__).parents[1] / "examples" / "clients"
SOUND = (EXAMPLES / "httpx_client.py").read_text()


def changed(*pairs, source=SOUND):
    """The sound client, with each first text replaced by the second."""
    for old, new in pairs:
        assert old in source, old
        source = source.replace(old, new)
    return source


def write_client(folder, source, rest="", *, count=1, job="20s", top="", devices="", keys=""):
    """Writes the client and a scenario with the strategy `ours`, and gives the scenario's file."""
    (folder / "client.py").write_text(dedent(source))
    file = folder / "scenario.toml"
    file.write_text(f"""
        duration = "3m"
        compare = ["ours"]
        {top}
        [strategies.ours]
        client = "client.py"
        {keys}
        [devices]
        count = {count}
        {devices}
        [job]
        duration = "{job}"
        {rest}
    """)
    return file


def play_client(folder, source, rest="", *, target=None, seed=1, **options):
    spec = RunSpec(load(str(write_client(folder, source, rest, **options))), "ours", seed=seed)
    events = simulate(against_app(spec, load_target(str(target))) if target else spec)
    return Played(assess(events), events)
