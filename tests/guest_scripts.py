"""One app that runs any script in a request, so that many tests can share its fork server."""

import os
import textwrap
from contextlib import contextmanager

from guest_driver import Served

APP = """
import runpy

async def app(scope, receive, send):
    if scope["type"] != "http":
        return
    try:
        names = runpy.run_path("script.py", {"send": send})
        if "main" in names:
            await names["main"]()
    except Exception as error:
        print("swallowed:", repr(error))
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"null"})
"""


@contextmanager
def scripted(folder, script):
    """The app, ready. Its first request runs the script, and any error is swallowed."""
    os.environ.pop("PYTEST_CURRENT_TEST", None)  # another environment is another fork server
    served = Served(folder, APP)
    try:
        (served.folder / "script.py").write_text(textwrap.dedent(script).strip())
        yield served
    finally:
        served.process.kill()


def run_script(folder, script):
    with scripted(folder, script) as served:
        served.json("/")
        return served.output
