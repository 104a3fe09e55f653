"""The values of `server_flaws`."""

from chaoslab.scenario.flaws import FLAWS
from tools.reference import row


def table() -> str:
    rows = ["| Flaw | The server | Needs |", "|---|---|---|"]
    for name, flaw in FLAWS.items():
        words = ". ".join(filter(None, (flaw.words[0].upper() + flaw.words[1:], flaw.note)))
        rows.append(row(f"`{name}`", words, flaw.needs.words if flaw.needs else ""))
    return "\n".join(rows)
