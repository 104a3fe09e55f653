"""The commands that only simulate need nothing of Unix, and take any file name."""

import os
import subprocess
import sys

from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.selection import select_runs
from chaoslab.store.out_folder import claim
from chaoslab.store.run_folder import RunFolder
from chaoslab_reports.history.stored import encode

# Python reads this as it starts, so the workers lack these too. What the standard library and
# Trio use on Linux, and replace on Windows, is loaded first.
WITHOUT_UNIX = """
import os, signal, sys
import multiprocessing.popen_spawn_posix, multiprocessing.resource_tracker, trio

kill = multiprocessing.popen_fork.signal = type(sys)("signal")
kill.SIGKILL = signal.SIGKILL
multiprocessing.resource_tracker._HAVE_SIGMASK = False
for name in ("resource", "fcntl", "termios", "tty", "pty", "grp", "syslog"):
    sys.modules[name] = None
for name in "SIGHUP SIGKILL SIGCONT SIGSTOP SIGQUIT SIGALRM SIGPIPE pthread_sigmask".split():
    delattr(signal, name)
for name in ("fork", "killpg", "setsid", "getpgid", "sched_getaffinity"):
    vars(os).pop(name, None)
"""
# In one process, since each command would load Matplotlib again.
COMMANDS = """
import sys
from chaoslab.cli import main

assert sys.modules["resource"] is None
for command in (
    "advise --devices 1 --job 1s --waits no --app mobile --http 2 --out out",
    "run calm --devices 1 --strategy default --out out",
    "report out",
    "hunt --schedules 2 --strategy naive --out out",
):
    sys.argv[1:] = command.split()
    try:
        main()
    except SystemExit as leaving:
        print("Status:", command.split()[0], leaving.code)
"""


def test_sim_advise_report_and_hunt_run_without_what_only_unix_has(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_UNIX)
    done = subprocess.run(
        [sys.executable, "-c", COMMANDS],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    statuses = [line[8:] for line in done.stdout.splitlines() if line.startswith("Status: ")]
    assert statuses == ["advise 0", "run 0", "report 0", "hunt 1"], done.stderr


def test_a_file_name_that_is_not_utf_8_is_stored_and_replays(tmp_path):
    file = tmp_path / os.fsdecode(b"caf\xe9's.toml")
    file.write_text('duration = "1m"\ndevices.count = 1')
    specs = select_runs([str(file)], ["default"], engine="sim", seeds=[1], devices=None)
    with claim(tmp_path / "out") as out:
        RunFolder.create(out, specs).keep(0, encode(simulate(specs[0])), 1)
    (run,) = RunFolder.open(tmp_path / "out").assess()
    echoed = subprocess.check_output(f"printf '%s\\n' {run.replay}", shell=True)
    assert echoed.splitlines()[2] == bytes(file)
