"""The options of `chaoslab proxy`, which puts a real app behind the faults."""

from pathlib import Path
from typing import Annotated

import typer

from chaoslab.cli.options import AllowRemote, Browser, Http, Out, Seed, option


def proxy(
    scenario: Annotated[str, typer.Argument(help="A built-in name or a TOML file.")],
    target: Annotated[str, option("FILE", "A file that describes the API.")],
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port for the app. 0 picks a free one.")
    ] = 8080,
    control_port: Annotated[
        int, typer.Option(min=0, max=65535, help="The loopback port for firing faults.")
    ] = 0,
    host: Annotated[str, typer.Option(help="The address for the app.")] = "127.0.0.1",
    cert: Annotated[
        Path | None, option("FILE", "A PEM certificate, to serve TLS and HTTP/2.", readable=False)
    ] = None,
    key: Annotated[
        Path | None, option("FILE", "Its private key, if in a separate file.", readable=False)
    ] = None,
    http: Http = None,
    browser: Browser = None,
    seed: Seed = 1,
    out: Out = None,
    allow_remote: AllowRemote = False,
) -> None:
    """Put a real browser, simulator or phone behind the faults.

    Towards the target, it rewrites Host, Origin and Referer, accepts only gzip, and offers no
    WebSocket compression. Towards the app, it rewrites the target's URLs in headers and text
    bodies, and drops Alt-Svc, HSTS and each cookie's Domain (without TLS, Secure too). It leaves
    WebSocket messages, attachments, ranges and bodies over 8 MiB alone.

    The app's TCP keep-alives end at the proxy. It sends those of the scenario's browser if the
    scenario's kind of device is web, none if it is mobile, and goes by User-Agent if it is mixed.
    """
    from chaoslab.features.proxy.launch import proxy_until_stopped

    status = proxy_until_stopped(
        scenario,
        target,
        host=host,
        port=port,
        control_port=control_port,
        cert=cert,
        key=key,
        http=http,
        browser=browser,
        seed=seed,
        out=out,
        allow_remote=allow_remote,
    )
    raise typer.Exit(status)
