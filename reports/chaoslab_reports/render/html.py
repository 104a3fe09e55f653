"""Renders a document as one HTML page, which needs no network and no script.

The markup of each kind of block is the macro of its name in templates/blocks.html.
"""

import base64
from functools import partial
from itertools import takewhile

from jinja2 import Environment, PackageLoader, StrictUndefined

from chaoslab_reports.render import document as doc
from chaoslab_reports.render.escaping import printable


def to_html(document: doc.Document) -> bytes:
    """The page. This is what draws the figures that it shows."""
    environment = Environment(
        loader=PackageLoader("chaoslab_reports.render"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(
        base64=lambda content: base64.b64encode(content).decode(),
        kind=lambda part: type(part).__name__,
        lines=doc.lines_of,
        phrases=partial(doc.phrases, medium="page"),
        shown=partial(doc.shown, medium="page"),
    )
    environment.globals.update(looks=doc.LOOKS, fills=doc.FILLS)
    blocks = list(doc.shown([*document.answer, *document.evidence], "page"))
    header = list(takewhile(lambda block: not isinstance(block, doc.Section), blocks))
    body = blocks[len(header) :]
    contents = [block for block in body if isinstance(block, doc.Section) and block.link]
    page = environment.get_template("page.html")
    return page.render(document=document, header=header, contents=contents, body=body).encode()
