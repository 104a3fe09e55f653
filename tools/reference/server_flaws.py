"""The values of `server_flaws`. The reader says what a scenario lacks for one to take effect."""

from chaoslab.scenario.flaws import FLAWS
from tools.reference import entry


def table() -> str:
    return "\n".join(
        entry(name, ". ".join(filter(None, (f"It {flaw.words}", flaw.note))))
        for name, flaw in FLAWS.items()
    )
