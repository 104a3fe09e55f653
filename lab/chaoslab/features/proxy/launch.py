"""Starts the proxy with its ports, control URL and keys, and stores its result once it stops."""

import os
import signal
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import trio

from chaoslab.config.errors import printable
from chaoslab.engines.live.lag import DEVICE_TURNS, calm_collector, watch_loop
from chaoslab.errors import UsageError
from chaoslab.features.proxy import folder
from chaoslab.features.proxy.control import NOT_OURS, ControlServer
from chaoslab.features.proxy.device import authority
from chaoslab.features.proxy.routes import require_recognisable
from chaoslab.features.proxy.run import ProxyRun
from chaoslab.features.proxy.terminal import HELP, Display, footer, obey_keys, single_keys
from chaoslab.features.proxy.tls import Certificate, load_certificate
from chaoslab.runtime.interrupts import uninterrupted
from chaoslab.runtime.sockets import LOOPBACK
from chaoslab.scenario.describe import describe_fault
from chaoslab.scenario.load import load, say_what_it_hides, with_stacks
from chaoslab.scenario.model import Scenario
from chaoslab.store.out_folder import claim
from chaoslab.systems.target.deployment import started
from chaoslab.target_file.load import load_target, require_permission
from chaoslab.target_file.model import Target
from chaoslab.target_file.origins import is_loopback
from chaoslab_clients.stacks import HttpVersion
from chaoslab_reports.history.events import Doubted
from chaoslab_reports.wording import listed

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# While a thread judges the history, the loop waits this long after each of its system calls.
# Python's own 5 ms adds up to a lag.
_SWITCH_THREADS_S = 0.0002


@dataclass(frozen=True)
class _Inputs:
    """Where the app's requests and the user's commands come in."""

    app: list[trio.SocketListener]
    control: list[trio.SocketListener]
    certificate: Certificate | None
    keyboard: bool


def proxy_until_stopped(
    scenario: str,
    target: str,
    *,
    host: str,
    port: int,
    control_port: int,
    seed: int,
    out: Path | None,
    allow_remote: bool,
    cert: Path | None = None,
    key: Path | None = None,
    http: str | None = None,
    browser: str | None = None,
) -> int:
    """Runs the command, and gives its exit status."""
    setting, api = with_stacks(load(scenario), http=http, browser=browser), load_target(target)
    if api.app:
        raise UsageError(
            f"{target}: a real device needs a server on sockets, and `app` runs on the virtual "
            "clock. Give the file `base_url` and `start` in place of `app`."
        )
    require_recognisable(api)
    say_what_it_hides(setting)
    if setting.points:
        raise UsageError(f"{scenario}: a proxy plays one scenario, and this one has a [sweep].")
    for kind in (fault.kind for fault in setting.faults if fault.type.hits.needs_own_server):
        raise UsageError(f"{setting.argument}: {NOT_OURS.format(kind)}.")
    certificate = _certificate_for(setting, cert, key)
    would = "pass on all that the app sends, and so make a real job there for each submit"
    require_permission(api, allow_remote=allow_remote, would=would)
    with ExitStack() as stack:
        app = _listen(stack, host, port, "--port", api)
        control = _listen(stack, LOOPBACK, control_port, "--control-port", api)
        results = stack.enter_context(claim(out))
        results.require_writable(folder.FILES)
        stack.enter_context(started(api))
        display = Display()
        run = ProxyRun(setting, api, seed, display.show)
        stack.enter_context(calm_collector())
        sys.setswitchinterval(_SWITCH_THREADS_S)
        try:
            with single_keys() as keyboard:
                inputs = _Inputs(app, control, certificate, keyboard)
                trio.run(_serve, run, setting, display, inputs)
                # An impatient second Ctrl-C must not cost what was seen.
                for number in _STOP_SIGNALS:
                    stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        except Exception:
            reason = "the proxy itself failed, so this is only what it saw until then"
            run.recorder.events.append(Doubted(run.recorder.now(), reason, "nothing"))
            with uninterrupted():
                kept = folder.keep_unfinished(results, run.history())
            print(f"What the proxy saw until it failed is kept in {kept}.", file=sys.stderr)
            raise
        return folder.publish(results, run.history())


def _certificate_for(scenario: Scenario, cert: Path | None, key: Path | None) -> Certificate | None:
    wanted = scenario.asked_http
    if cert:
        # HTTP/1.1 stays on offer beside HTTP/2, since a WebSocket needs it.
        offered: list[HttpVersion] = ["1.1"] if wanted == "1.1" else ["2", "1.1"]
        return load_certificate(cert, key, offered)
    if key:
        raise UsageError("--key needs --cert, which names the certificate that the key is for.")
    if wanted == "2":
        raise UsageError(
            f"{scenario.argument}: it is to run on HTTP/2, which apps speak only over TLS. "
            "Name a certificate that the app trusts with --cert; "
            "docs/how-to/test-a-real-app.md says how."
        )
    return None


async def _serve(run: ProxyRun, scenario: Scenario, display: Display, inputs: _Inputs) -> None:
    stopped = trio.Event()

    async def obey_signals() -> None:
        async for _ in signals:
            stopped.set()

    with trio.open_signal_receiver(*_STOP_SIGNALS) as signals:
        async with trio.open_nursery() as nursery:
            await run.start(nursery, inputs.app, inputs.certificate)
            control = ControlServer(run, stopped.set, inputs.certificate)
            nursery.start_soon(obey_signals)
            nursery.start_soon(watch_loop, "the proxy's process", [run.recorder], DEVICE_TURNS)
            nursery.start_soon(trio.serve_listeners, control.serve, inputs.control)
            nursery.start_soon(display.run, partial(footer, run, inputs.keyboard))
            if inputs.keyboard:
                nursery.start_soon(obey_keys, run, stopped.set)
            _announce(scenario, run.system.target, inputs)
            await stopped.wait()
            await run.stop()
            nursery.cancel_scope.cancel()
        with trio.move_on_after(1):
            await display.draw()


def _listen(
    stack: ExitStack, host: str, port: int, option: str, target: Target
) -> list[trio.SocketListener]:
    try:
        listeners = trio.run(partial(trio.open_tcp_listeners, port, host=host))
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "that address is not known"
        raise UsageError(
            f"Cannot listen on {printable(host)} port {port}: {reason}. "
            f"`{option} 0` picks a free port."
        ) from None
    for listener in listeners:
        stack.enter_context(listener.socket)
    url = urlsplit(target.origin)
    if is_loopback(url.hostname or "") and (url.port or 80) == listeners[0].socket.getsockname()[1]:
        raise UsageError(f"{option} is the target's own port; choose another.")
    return listeners


def _announce(scenario: Scenario, target: Target, inputs: _Inputs) -> None:
    certificate, (host, port) = inputs.certificate, inputs.app[0].socket.getsockname()[:2]
    name = certificate and certificate.name_for(host)
    print(f"Proxy:   {'https' if certificate else 'http'}://{authority(name or host, port)}")
    # The control URL takes both schemes, so it is given as one that will work.
    own = certificate and certificate.name_for(LOOPBACK)
    control = authority(own or LOOPBACK, inputs.control[0].socket.getsockname()[1])
    print(f"Control: {'https' if own else 'http'}://{control}", flush=True)
    lines = [f"Target:  {target.redact(target.origin)}, behind the scenario {scenario.name}"]
    if certificate:
        lines += _about_tls(certificate, is_named=bool(name))
    if not is_loopback(host):
        lines.append("Anyone who can reach this port can reach the target through it.")
    for fault in scenario.faults:
        yours = " (skipped: you will be told when to do it)" if fault.type.by_hand else ""
        lines.append(f"Fault:   {describe_fault(fault)}{yours}")
    if any(fault.after is None for fault in scenario.faults):
        lines.append("Times count from the app's first request. All that connects is one device.")
    lines += HELP if inputs.keyboard else ["Ctrl-C, or a POST to the control URL's /stop, ends it."]
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def _about_tls(certificate: Certificate, *, is_named: bool) -> list[str]:
    offered = listed([f"HTTP/{version}" for version in certificate.offered])
    hosts = listed(certificate.names) if certificate.names else "no host"
    lines = [f"TLS:     offers {offered}, with a certificate for {hosts}"]
    if not certificate.names:
        lines.append("Browsers and phones refuse a certificate that has no subjectAltName.")
    elif not is_named:
        lines.append("The app must reach the proxy by a name that the certificate is for.")
    return lines
