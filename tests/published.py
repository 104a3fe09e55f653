"""The form of the data in docs/results, which the tools that write it must keep."""

from tools.results import tables
from tools.results.pages import RESULTS

DATA = RESULTS / "data"


def published_columns(name):
    return list(tables.read(DATA / name)[0])


def published_conditions(name, folder=DATA):
    rows = tables.read(folder / tables.CONDITIONS)
    return {row["condition"] for row in rows if row["file"] == name}
