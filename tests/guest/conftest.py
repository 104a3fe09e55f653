import ast
import textwrap

import pytest

from guest_driver import Served


@pytest.fixture
def serve(tmp_path):
    """Starts server guests, which share a working folder unless one is named."""
    started = []

    def start(source, folder="", **options):
        served = Served.__new__(Served)
        started.append(served)
        served.__init__(tmp_path / folder, source, **options)
        return served

    yield start
    for served in started:
        served.process.kill()


@pytest.fixture
def evaluate(serve):
    """Runs a module in a guest, and gives the value that it leaves in `result`."""

    def run(source, **options):
        app = "\nprint(repr(result))\nasync def app(scope, receive, send): ..."
        return ast.literal_eval(serve(textwrap.dedent(source) + app, **options).output)

    return run
