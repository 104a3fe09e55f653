"""Whatever an app does to files outside its working folder, it alone sees."""

import subprocess
import sys
from textwrap import dedent

import pytest

START = """
import os, shutil, sqlite3, sys, tempfile
from pathlib import Path
from chaoslab_guest import files
if sys.argv[2] == "overlay":
    files.install()
    files.begin(os.getcwd(), sys.argv[1])
here = Path(sys.argv[1])
"""
SHOW = """
def show(folder):
    for each in sorted(folder / name for name in os.listdir(folder)):
        print(each.relative_to(here), each.is_file() and each.read_text())
        each.is_dir() and show(each)
show(here)
"""
CHANGES = {
    "append": "open(here / 'a.txt', 'a').write('more')",
    "new file": "(here / 'data/deep/new.txt').write_text('new')",
    "bytes and flags": "os.write(os.open(bytes(here / 'a.txt'), os.O_WRONLY), b'X')",
    "remove": "os.remove(here / 'a.txt'); print((here / 'a.txt').exists())",
    "new folders": "os.makedirs(here / 'x/y'); (here / 'x/y/z').write_text('z')",
    "atomic": "(here / 't').write_text('t'); os.replace(here / 't', here / 'data/b.txt')",
    "rotate": "os.rename(here / 'a.txt', here / 'a.1'); open(here / 'a.1', 'a').write('!')",
    "rmtree": "shutil.rmtree(here / 'data'); (here / 'data').mkdir()",
    "full rmdir": "try: os.rmdir(here / 'data')\nexcept OSError as e: print(e.errno)",
    "move a folder": """
        (here / 'data/b.txt').write_text('B')
        os.rename(here / 'data', here / 'old')
        open(here / 'old/deep/c.txt', 'a').write('!')
    """,
    "chdir": "os.chdir(here / 'data'); open('b.txt', 'w').write('w'); open('../n', 'w').close()",
    "by its listing": """
        (here / 'data/n').touch()
        for each in os.scandir(here / 'data'):
            each.is_file() and open(each.path, 'w').write('w')
    """,
    "truncate": "os.truncate(path=here / 'a.txt', length=0); print((here / 'a.txt').is_symlink())",
    "copy": "shutil.copytree(here / 'data', here / 'copy'); open(os.devnull, 'w').write('x')",
    "no folder": "try: open(here / 'no/f', 'w')\nexcept OSError as e: print(e.errno)",
}


def project_in(folder):
    (folder / "data/deep").mkdir(parents=True)
    for name in ("a.txt", "data/b.txt", "data/deep/c.txt"):
        (folder / name).write_text(name)
    return folder


def play(code, project, work, how="overlay"):
    work.mkdir(exist_ok=True)
    command = [sys.executable, "-c", START + dedent(code), project, how]
    done = subprocess.run(command, cwd=work, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    return done.stdout


def contents(folder):
    return {each: each.is_file() and each.read_bytes() for each in folder.rglob("*")}


@pytest.mark.parametrize("change", CHANGES)
def test_it_sees_what_it_would_have_seen_and_nothing_is_changed(change, tmp_path):
    project, control = project_in(tmp_path / "project"), project_in(tmp_path / "control")
    before = contents(project)
    code = dedent(CHANGES[change]) + SHOW
    expected = play(code, control, tmp_path / "plain", "plain")

    assert play(code, project, tmp_path / "work") == expected
    assert contents(project) == before
    assert expected.endswith(play(SHOW, project, tmp_path / "work"))  # as after a restart


def test_a_database_beside_the_code_starts_each_run_as_the_user_left_it(tmp_path):
    project = project_in(tmp_path / "project")
    add = """
        db = sqlite3.connect(files.private(str(here / 'db')), isolation_level=None)
        db.executescript('pragma journal_mode=wal; create table if not exists t(x)')
        db.execute('insert into t values (1)')
        print(*db.execute('select count(*) from t').fetchone(), flush=True)
        os._exit(0)  # which leaves the write-ahead log
    """
    assert play(add, project, tmp_path / "plain", "plain") == "1\n"
    before = contents(project)

    assert [play(add, project, tmp_path / run) for run in "aab"] == ["2\n", "3\n", "2\n"]
    assert contents(project) == before


def test_a_relative_path_finds_the_projects_files_but_not_an_old_database(tmp_path):
    project = project_in(tmp_path / "project")
    (project / ".env").write_text("KEY_TTL=60")
    (project / "jobs.db").touch()
    code = """
        print(open('.env').read(), open('data/b.txt').read(), os.path.exists('jobs.db'))
        open('.env', 'w').close()
        print(tempfile.gettempdir().startswith(os.getcwd()))
    """
    assert play(code, project, tmp_path / "work") == "KEY_TTL=60 data/b.txt False\nTrue\n"
    assert (project / ".env").read_text() == "KEY_TTL=60"


def test_a_shelf_beside_the_code_is_not_written_there(tmp_path):
    project = project_in(tmp_path / "project")
    before = contents(project)
    add = """
        import shelve
        sys.modules['dbm.sqlite3'] = None  # which is redirected with the rest of SQLite
        with shelve.open(str(here / 'keys')) as keys:
            print(len(keys))
            keys[str(len(keys))] = 1
    """
    assert [play(add, project, tmp_path / run) for run in "aab"] == ["0\n", "1\n", "0\n"]
    assert contents(project) == before


def test_an_app_is_told_why_its_database_is_empty(tmp_path):
    project = project_in(tmp_path / "project")
    (project / "app.db").touch()
    code = "sys.stderr = sys.stdout; files.private('app.db'); files.private('new.db')"
    assert play(code, project, tmp_path / "work").count("starts empty") == 1
