"""A strategy's colour, line and marker, the same in every chart of a report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle

# Okabe and Ito's colours for colour-blind readers, less yellow, then four of Paul Tol's.
# The lengths share no factor, so strategies that repeat a colour differ in line and marker.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#000000"),
    *("#882255", "#999933", "#332288", "#44aa99"),
)
_LINES = ("solid", "dashed", "dashdot", "dotted")
_MARKERS = "os^DvPX"


@dataclass(frozen=True)
class Style:
    """How one strategy is drawn."""

    colour: str
    line: str
    marker: str


def styles_for(
    strategies: Sequence[str], together: Iterable[Sequence[str]] = ()
) -> dict[str, Style]:
    """A style for each. When colours run out, those drawn `together` still get different ones."""
    supply = map(Style, cycle(_COLOURS), cycle(_LINES), cycle(_MARKERS))
    groups, styles = list(together), dict[str, Style]()
    for name in strategies:
        peers = (peer for group in groups if name in group for peer in group)
        taken = {styles[peer].colour for peer in peers if peer in styles}
        styles[name] = next(
            p for p in supply if p.colour not in taken or len(taken) == len(_COLOURS)
        )
    return styles
