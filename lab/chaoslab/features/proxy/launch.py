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
from chaoslab.engines.live.lag import DEVICE_TURNS, calm_the_collector, watch_loop
from chaoslab.errors import UsageError
from chaoslab.features.proxy import folder
from chaoslab.features.proxy.control import NOT_OURS, ControlServer
from chaoslab.features.proxy.device import authority
from chaoslab.features.proxy.run import ProxyRun
from chaoslab.features.proxy.terminal import HELP, Display, footer, obey_keys, single_keys
from chaoslab.runtime.interrupts import uninterrupted
from chaoslab.runtime.sockets import LOOPBACK
from chaoslab.scenario.describe import describe_fault
from chaoslab.scenario.load import load, say_what_it_hides
from chaoslab.scenario.model import Scenario
from chaoslab.store.out_folder import claim
from chaoslab.target_file.load import is_loopback, load_target, require_permission
from chaoslab.target_file.model import Target
from chaoslab_reports.history.events import Doubted

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# While a thread judges the history, the loop waits this long after each of its system calls.
# Python's own 5 ms adds up to a lag.
_SWITCH_THREADS_S = 0.0002


@dataclass(frozen=True)
class _Inputs:
    """Where the app's requests and the user's commands come in."""

    app: list[trio.SocketListener]
    control: list[trio.SocketListener]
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
) -> int:
    """Runs the command, and gives its exit status."""
    setting, api = load(scenario), load_target(target)
    say_what_it_hides(setting)
    if setting.points:
        raise UsageError(f"{scenario}: a proxy plays one scenario, and this one has a [sweep].")
    for kind in (fault.kind for fault in setting.faults if fault.type.hits.needs_own_server):
        raise UsageError(f"{setting.argument}: {NOT_OURS.format(kind)}.")
    would = "pass on all that the app sends, and so make a real job there for each submit"
    require_permission(api, allow_remote=allow_remote, would=would)
    with ExitStack() as stack:
        app = _listen(stack, host, port, "--port", api)
        control = _listen(stack, LOOPBACK, control_port, "--control-port", api)
        results = stack.enter_context(claim(out))
        results.require_writable(folder.FILES)
        display = Display()
        run = ProxyRun(setting, api, seed, display.show)
        calm_the_collector()
        sys.setswitchinterval(_SWITCH_THREADS_S)
        try:
            with single_keys() as keyboard:
                trio.run(_serve, run, setting, display, _Inputs(app, control, keyboard))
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


async def _serve(run: ProxyRun, scenario: Scenario, display: Display, inputs: _Inputs) -> None:
    stopped = trio.Event()

    async def obey_signals() -> None:
        async for _ in signals:
            stopped.set()

    with trio.open_signal_receiver(*_STOP_SIGNALS) as signals:
        async with trio.open_nursery() as nursery:
            await run.start(nursery, inputs.app)
            control = ControlServer(run, stopped.set)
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
    print(f"Proxy:   http://{authority(inputs.app[0].socket)}")
    print(f"Control: http://{authority(inputs.control[0].socket)}", flush=True)
    lines = [f"Target:  {target.redact(target.origin)}, behind the scenario {scenario.name}"]
    if not is_loopback(inputs.app[0].socket.getsockname()[0]):
        lines.append("Anyone who can reach this port can reach the target through it.")
    for fault in scenario.faults:
        yours = " (skipped: you will be told when to do it)" if fault.type.by_hand else ""
        lines.append(f"Fault:   {describe_fault(fault)}{yours}")
    if any(fault.after is None for fault in scenario.faults):
        lines.append("Times count from the app's first request. All that connects is one device.")
    lines += HELP if inputs.keyboard else ["Ctrl-C, or a POST to the control URL's /stop, ends it."]
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
