"""Escapes users' text, so that it stays text wherever it is written."""

import re

# Control characters steer terminals and are illegal in XML; the rest reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Makes text one line, with nothing that a terminal or an XML parser would act on."""
    return _UNPRINTABLE.sub("\ufffd", re.sub("[\t\r\n\u2028\u2029]+", " ", text))


def spreadsheet_cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
