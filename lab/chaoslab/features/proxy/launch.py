"""`chaoslab proxy`."""

import os
import signal
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import trio

from chaoslab.config.errors import printable
from chaoslab.errors import UsageError
from chaoslab.features.proxy import folder
from chaoslab.features.proxy.control import NOT_OURS
from chaoslab.features.proxy.keyboard import HELP, single_keys
from chaoslab.features.proxy.run import Entrances, new_history, run_proxy
from chaoslab.runtime.interrupts import uninterrupted
from chaoslab.runtime.sockets import LOOPBACK
from chaoslab.scenario.describe import describe_fault
from chaoslab.scenario.load import load, say_what_it_hides
from chaoslab.scenario.model import Scenario
from chaoslab.store.out_folder import claim
from chaoslab.target.load import is_loopback, load_target, require_permission
from chaoslab.target.model import Target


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
    """The exit status."""
    setting, api = load(scenario), load_target(target)
    say_what_it_hides(setting)
    if setting.points:
        raise UsageError(f"{scenario}: a proxy plays one scenario, and this one has a [sweep].")
    for kind in (fault.kind for fault in setting.faults if fault.type.hits.needs_own_server):
        raise UsageError(f"{setting.argument}: {NOT_OURS.format(kind)}.")
    would = "pass on all that the app sends, and so make a real job there for each submit"
    require_permission(api, allow_remote=allow_remote, would=would)
    history = new_history(setting, api, seed)
    with ExitStack() as stack:
        app = _listen(stack, host, port, "--port", api)
        control = _listen(stack, LOOPBACK, control_port, "--control-port", api)
        results = stack.enter_context(claim(out))
        results.require_writable(folder.FILES)
        try:
            with single_keys() as keyboard:
                entrances = Entrances(app, control, keyboard)
                announce = partial(_announce, setting, api, entrances)
                trio.run(run_proxy, setting, api, history, entrances, announce)
                # An impatient second Ctrl-C must not cost what was seen.
                for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                    stack.callback(signal.signal, number, signal.signal(number, signal.SIG_IGN))
        except Exception:
            history.doubts.append("the proxy itself failed, so this is only what it saw until then")
            with uninterrupted():
                kept = folder.keep_unfinished(results, history)
            print(f"What the proxy saw until it failed is kept in {kept}.", file=sys.stderr)
            raise
        return folder.publish(results, history)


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


def _url(listeners: list[trio.SocketListener]) -> str:
    host, port = listeners[0].socket.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _announce(scenario: Scenario, target: Target, entrances: Entrances) -> None:
    print(f"Proxy:   {_url(entrances.app)}")
    print(f"Control: {_url(entrances.control)}", flush=True)
    lines = [f"Target:  {target.redact(target.origin)}, behind the scenario {scenario.name}"]
    if not is_loopback(entrances.app[0].socket.getsockname()[0]):
        lines.append("Anyone who can reach this port can reach the target through it.")
    for fault in scenario.faults:
        yours = " (skipped: you will be told when to do it)" if fault.type.by_hand else ""
        lines.append(f"Fault:   {describe_fault(fault)}{yours}")
    if any(fault.after is None for fault in scenario.faults):
        lines.append("Times count from the app's first request. All that connects is one device.")
    lines += (
        HELP if entrances.keyboard else ["Ctrl-C, or a POST to the control URL's /stop, ends it."]
    )
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)
