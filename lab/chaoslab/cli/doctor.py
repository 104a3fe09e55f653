"""`chaoslab doctor`, which says what each engine and back end needs, and what is missing."""

import platform
import sys
from typing import Annotated

import typer


def doctor(
    install: Annotated[
        bool, typer.Option("--install", help="Put Toxiproxy in the cache if it is missing.")
    ] = False,
) -> None:
    """Say what each engine needs, and what is missing.

    It looks for toxiproxy-server in TOXIPROXY_SERVER, then on PATH, then in your cache folder.
    --install builds it with Go, or else downloads the makers' release and checks its checksum.
    """
    from importlib.metadata import PackageNotFoundError, version

    from chaoslab.engines.live.toxiproxy import program as toxiproxy_program
    from chaoslab.systems.reference.backends.requirements import find_program, lacking
    from chaoslab_server.backends import OUTSIDE_BACKENDS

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
    for name, backend in OUTSIDE_BACKENDS.items():
        if absent := lacking(backend, private=True):
            print(f"live  optional {name}: {' '.join(absent)}")
        else:
            place = find_program(backend.program) if backend.program else "it needs no program"
            print(f"live  ok       {name}: {place}")
    raise typer.Exit(2 if missing else 0)
