"""The options of `chaoslab init`, which drafts a target file."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from chaoslab.cli.options import AllowRemote, option
from chaoslab.config import limits
from chaoslab.config.errors import listed, located
from chaoslab.errors import UsageError
from chaoslab.features.init.presets import preset_names


def init(
    curl: Annotated[
        str | None,
        option("COMMAND", "A curl command that starts a job. With -, paste it and press Ctrl-D."),
    ] = None,
    har: Annotated[
        Path | None, option("FILE", "A browser's recording of a job, from its Network tab.")
    ] = None,
    openapi: Annotated[
        str | None, option("FILE_OR_URL", "An OpenAPI 3 document, in JSON or YAML.")
    ] = None,
    preset: Annotated[
        str | None, option("NAME", f"A file for a known server: {listed(preset_names())}.")
    ] = None,
    app: Annotated[
        str | None,
        option("MODULE:NAME", "An ASGI app, in place of a URL. Alone, its /openapi.json is read."),
    ] = None,
    python: Annotated[str | None, option("PROGRAM", "The app's interpreter.")] = None,
    out: Annotated[Path, option("FILE", "The file to write. It must not exist.")] = Path(
        "target.toml"
    ),
    submit: Annotated[
        str | None,
        option("PATH", "Which request of a recording or a document starts the job, by its path."),
    ] = None,
    wait: Annotated[str, option("TIME", "The longest to follow the job.")] = "2min",
    no_job: Annotated[bool, typer.Option("--no-job", help="Make no job, and guess more.")] = False,
    allow_remote: AllowRemote = False,
) -> None:
    """Draft a target file, which describes your own job API.

    It sends the request once, which makes one real job. It then tries the links in the answer,
    the API's /openapi.json and the usual paths or JSON-RPC methods, and follows the job to its end
    to learn the states. It reaches no origin but the request's own, and one that is not loopback
    only with --allow-remote. Choose a job that takes a few seconds.

    Guesses are marked GUESS, and gaps TODO. Credentials become ${VARIABLES} for you to set, and a
    fixed idempotency key or reference becomes {key} or {operation}. The curl command is read, and
    never run; it may be for bash or cmd.

    \b
    chaoslab init --curl 'curl localhost:3000/exports --json @export.json'
    chaoslab verify target.toml
    """
    from chaoslab.config import values
    from chaoslab.features.init.command import Init

    sources = sum(each is not None for each in (curl, har, openapi, preset))
    if sources > 1 or not (sources or app):
        raise UsageError("Give one of --curl, --har, --openapi and --preset, or else --app.")
    if submit and (curl or preset):
        raise UsageError("--submit goes with --har or --openapi.")
    if app and preset:
        raise UsageError("A preset is for a server on sockets, so it cannot go with --app.")
    if python and not app:
        raise UsageError("--python goes with --app.")
    keys = {key: value for key, value in (("app", app), ("python", python)) if value}
    with located("--wait"):
        seconds = values.interval(wait)
    command = Init(
        out, partial(print, flush=True), allow_remote, None if no_job else seconds, submit, keys
    )
    if curl:
        command.from_curl(_pasted() if curl == "-" else curl)
    elif har:
        command.from_har(har)
    elif openapi:
        command.from_openapi(openapi)
    elif preset:
        command.from_preset(preset)
    else:
        command.from_app()


def _pasted() -> str:
    if sys.stdin.isatty():
        print("Paste the curl command, then press Enter and Ctrl-D.", file=sys.stderr)
    return sys.stdin.buffer.read(limits.FILE_BYTES + 1).decode("utf-8-sig", "replace")
