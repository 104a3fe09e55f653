"""The sections of a report that are about a user's own code on the virtual clock."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from chaoslab_reports.checker.run import Run
from chaoslab_reports.checker.tracebacks import LoggedException
from chaoslab_reports.render import document as doc
from chaoslab_reports.render.sentences.own_code import MOST_EXCEPTIONS, divergence_of, exceptions_of


def own_code_sections(
    runs: Sequence[Run], in_probes: Sequence[LoggedException] = ()
) -> Iterator[doc.Section]:
    """The exceptions that it logged, and how two runs of one seed differed, if either happened."""
    if found := list(exceptions_of(runs, in_probes)):
        told: list[doc.Block] = [
            doc.Section(
                f"{each.kind[0]} in {each.place}",
                [doc.Paragraph(where), doc.Code(each.lines, "text")],
                tone="costly",
            )
            for each, where in found[:MOST_EXCEPTIONS]
        ]
        if more := len(found[MOST_EXCEPTIONS:]):
            told.append(doc.Paragraph(f"There are {more} more kinds.", "muted"))
        yield doc.chapter("exceptions", "Exceptions in your code", *told)
    if lines := divergence_of(runs):
        blocks = (
            doc.Code([*map(str.strip, same)], "text") if quoted else doc.Paragraph(" ".join(same))
            for quoted, same in groupby(lines, lambda line: line.startswith(" "))
        )
        yield doc.chapter("diverged", "Two runs of one seed differed", *blocks)
