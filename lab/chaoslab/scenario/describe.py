"""A scenario in plain English, for reports."""

from chaoslab.scenario.faults import BACK_AT_ONCE, INSTANT
from chaoslab.scenario.mistakes import listed
from chaoslab.scenario.model import Devices, Fault, Job, Network, Proxy, Scenario, Server
from chaoslab.scenario.quantities import write_bandwidth, write_share
from chaoslab.scenario.times import write_range, write_time

_ANCHORS = {"tap": "the first tap", "accepted": "the first job is accepted"}
_BUFFERING = {
    "off": "passes responses on as they come",
    "nginx": "buffers responses unless X-Accel-Buffering says not to",
    "always": "holds every response until it ends",
}


def describe_fault(fault: Fault) -> str:
    """Such as "suspend at 30 s for 1 min 50 s on 50% of devices, connections silent"."""
    words: list[str] = [fault.kind]
    if fault.after is None:
        words.append(f"at {write_range(fault.at)}")
    elif fault.at.high:
        words.append(f"{write_range(fault.at)} after {_ANCHORS[fault.after]}")
    else:
        words.append(f"right after {_ANCHORS[fault.after]}")
    if fault.lasts:
        words.append(f"for {write_range(fault.lasts)}")
    elif fault.kind not in (*INSTANT, *BACK_AT_ONCE):
        words.append("until the end")
    if fault.share < 1:
        words.append(f"on {write_share(fault.share)} of devices")
    details = describe_conditions(fault.rtt, fault.loss, fault.bandwidth)
    if fault.kind == "suspend":
        details.append(f"connections {fault.connections}")
    if fault.kind in BACK_AT_ONCE and not fault.lasts:
        details.append("back at once")
    return ", ".join([" ".join(words), *details])


def assumptions(scenario: Scenario) -> tuple[tuple[str, str], ...]:
    """What a run takes as given, each with its label."""
    patience = f"a person waits {write_time(scenario.patience)} for a result that exists"
    if scenario.patience_after_faults:
        patience += ", counted once the last fault has healed"
    return (
        ("Devices", _devices(scenario.devices)),
        ("Jobs", _jobs(scenario.job)),
        ("Network", _network(scenario.network)),
        ("Proxy", _proxy(scenario.proxy)),
        ("Server", _server(scenario.server)),
        ("Patience", patience),
    )


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}" if count else f"no {noun}s"


def _devices(devices: Devices) -> str:
    mobile = {"web": 0, "mobile": devices.count, "mixed": devices.count // 2}[devices.kind]
    kinds = (devices.count - mobile, "web"), (mobile, "mobile")
    parts = [
        listed([f"{count:,} {kind}" for count, kind in kinds if count], "and"),
        f"first tap at {write_range(devices.start)}",
        f"{_counted(devices.operations, 'operation')} each",
    ]
    if devices.operations > 1:
        since = "the last tap" if devices.overlap else "the last job is due to end"
        parts[-1] += f", the next {write_range(devices.think)} after {since}"
    if devices.tap_again_after:
        parts.append(f"an impatient second tap after {write_range(devices.tap_again_after)}")
    return "; ".join(parts)


def _jobs(job: Job) -> str:
    failing = write_share(job.failure_rate) if job.failure_rate else "none"
    progress = _counted(job.progress_events, "progress event")
    return f"each takes {write_range(job.duration)}, with {progress}; {failing} fail"


def describe_conditions(
    rtt: float | None, loss: float | None, bandwidth: float | None
) -> list[str]:
    parts = []
    if rtt is not None:
        parts.append(f"{write_time(rtt)} round trip")
    if loss is not None:
        parts.append(f"{write_share(loss)} packet loss each way" if loss else "no packet loss")
    if bandwidth is not None:
        parts.append(f"{write_bandwidth(bandwidth)} each way")
    return parts


def _network(network: Network) -> str:
    parts = describe_conditions(network.rtt, network.loss, network.bandwidth)
    if network.bandwidth is None:
        parts.append("no bandwidth limit")
    if network.nat_idle:
        parts.append(f"the NAT forgets a connection idle for {write_time(network.nat_idle)}")
    parts.append("TLS handshake counted" if network.tls else "no TLS handshake")
    return "; ".join(parts)


def _proxy(proxy: Proxy) -> str:
    parts = [_BUFFERING[proxy.buffering], f"{'allows' if proxy.websocket else 'refuses'} WebSocket"]
    if proxy.idle_timeout:
        parts.append(f"closes a connection idle for {write_time(proxy.idle_timeout)}")
    if proxy.capacity:
        parts.append(f"serves {_counted(proxy.capacity, 'request')} a second, and the rest get 503")
    else:
        parts.append("no limit on requests")
    return "; ".join(parts)


def _server(server: Server) -> str:
    return (
        f"a heartbeat every {write_time(server.heartbeat)}; "
        f"long polls held for up to {write_time(server.long_poll_hold)}"
    )
