import subprocess
import sys
import zipfile
from pathlib import Path

from lab_runs import chaoslab_process

PROJECT = Path(__file__).parent.parent


def test_a_built_wheel_runs_in_any_folder(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=PROJECT, check=True)
    (wheel,) = tmp_path.glob("*.whl")
    installed = tmp_path / "installed"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    packages = {path.name for path in installed.glob("chaoslab*") if "-" not in path.name}
    parts = ("clients", "guest", "reports", "scenarios", "server")
    assert packages == {"chaoslab", *(f"chaoslab_{part}" for part in parts)}
    assert (installed / "chaoslab_guest" / "node" / "main.mjs").is_file()
    assert len(list(installed.glob("chaoslab_scenarios/*"))) == len(
        list(PROJECT.glob("scenarios/*"))
    )
    # PYTHONPATH comes before the editable install, so the wheel's own files are the ones used.
    arguments = ("run", "calm", "--devices", "2", "--strategy", "default", "--out", "out")
    done = chaoslab_process(*arguments, cwd=tmp_path, PYTHONPATH=str(installed))
    assert done.returncode == 0, done.stderr
    done = chaoslab_process("init", "--preset", "mcp", cwd=tmp_path, PYTHONPATH=str(installed))
    assert done.returncode == 0, done.stderr
    assert "calm" in (tmp_path / "out" / "report.html").read_text()
