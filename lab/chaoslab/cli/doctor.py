"""`chaoslab doctor`."""

import platform
import sys
from typing import Annotated

import typer


def doctor(
    install: Annotated[
        bool, typer.Option("--install", help="Put Toxiproxy in the cache if it is missing.")
    ] = False,
) -> None:
    """Say what each engine needs, and what is missing."""
    from importlib.metadata import PackageNotFoundError, version

    from chaoslab.engines.live.toxiproxy import program as toxiproxy_program
    from chaoslab.systems.reference.backends.needs import NEEDS, find_program, lacking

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
    raise typer.Exit(2 if missing else 0)
