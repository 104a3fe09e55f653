"""The target files that come with the lab, one for each kind of server."""

from pathlib import Path

from chaoslab.config.errors import located
from chaoslab.config.spelling import pick

FOLDER = Path(__file__).parents[2] / "presets"


def preset_names() -> list[str]:
    return sorted(file.stem for file in FOLDER.glob("*.toml"))


def read_preset(name: str) -> str:
    with located("--preset"):
        return (FOLDER / f"{pick(name, preset_names())}.toml").read_text(encoding="utf-8")
