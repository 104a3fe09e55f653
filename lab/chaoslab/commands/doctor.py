"""`chaoslab doctor`."""

import platform
import sys
from importlib.metadata import PackageNotFoundError, version

from chaoslab.engines.live import toxiproxy_program
from chaoslab.systems.reference.backends.needs import NEEDS, find_program, lacking


def examine(*, install: bool) -> int:
    """The exit status: 2 if anything is missing that is not optional."""
    program = toxiproxy_program.find()
    if program is None and install:
        program = toxiproxy_program.install(lambda news: print(news, file=sys.stderr))
    print(f"sim   ok       Python {platform.python_version()} is all that it needs")
    missing = program is None
    if program is None:
        print(f"live  MISSING  toxiproxy-server. {toxiproxy_program.INSTALL_HINT}")
    else:
        print(f"live  ok       toxiproxy-server {toxiproxy_program.version_of(program)}: {program}")
    try:
        print(f"live  ok       Locust {version('locust')}")
    except PackageNotFoundError:
        missing = True
        print("live  MISSING  Locust. Install chaoslab again, with its dependencies.")
    for backend in NEEDS:
        if absent := lacking(backend, private=True):
            print(f"live  optional {backend}: {' '.join(absent)}")
        else:
            print(f"live  ok       {backend}: {find_program(backend)}")
    return 2 if missing else 0
