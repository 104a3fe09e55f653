import pytest

from chaoslab.errors import UsageError
from chaoslab.store.manifest import NAME, Manifest


def test_its_own_files_can_be_replaced_later(tmp_path):
    Manifest(tmp_path).write("charts/a.svg", b"one")
    Manifest(tmp_path).write("charts/a.svg", b"two")
    assert [(f.name, f.read_bytes()) for f in (tmp_path / "charts").iterdir()] == [
        ("a.svg", b"two")
    ]


@pytest.mark.parametrize("name", ["summary.md", NAME])
def test_someone_elses_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(UsageError, match=name):
        Manifest(tmp_path).write("summary.md", b"new")
    assert (tmp_path / name).read_text() == "mine"


def test_an_edited_file_is_someone_elses(tmp_path):
    for name in ("edited", "untouched"):
        Manifest(tmp_path).write(name, b"old")
    (tmp_path / "edited").write_text("my notes")
    with pytest.raises(UsageError):
        Manifest(tmp_path).write("edited", b"new")
    Manifest(tmp_path).remove_own_files()
    assert [file.name for file in tmp_path.iterdir()] == ["edited"]


def test_nothing_outside_the_folder_is_removed(tmp_path):
    (tmp_path / "out").mkdir()
    Manifest(tmp_path / "out").write("a", b"same")
    (tmp_path / "a").write_bytes(b"same")
    manifest = tmp_path / "out" / NAME
    manifest.write_text(manifest.read_text().replace("  a", "  ../a"))
    Manifest(tmp_path / "out").remove_own_files()
    assert (tmp_path / "a").exists()
