"""What the master offers a worker, and the worker's checks before it takes a place."""

import hashlib
import os
import socket
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import msgspec
import trio

from chaoslab.engines.live.cluster.layout import allow_open_files
from chaoslab.errors import UsageError
from chaoslab.plan.spec import RunSpec
from chaoslab.systems.target.network import open_stream
from chaoslab.systems.target.preflight import follow_to_end
from chaoslab.systems.target.session import Session, TargetError
from chaoslab.target_file.load import parse_target, remote_origins
from chaoslab.target_file.model import ExecutionsLog, Preflight, Target

JOIN, LOCUST = b"join", b"locust"  # what a connection is for
_REACH_S, _SUBMIT_S = 10, 30


class OfferedTarget(msgspec.Struct):
    """A target file's text. Its variables come from each host's own environment."""

    source: str
    folder: str
    variables: list[str]
    stays_with_master: bool  # whatever a worker could reach
    addresses: str  # a digest of where the master's variables make it lead
    preflight: Preflight


class Offer(msgspec.Struct):
    """What a worker needs to know before it takes a place."""

    version: str
    host: str  # the master's name
    devices: int  # the most that the worker will get
    target: OfferedTarget | None

    @classmethod
    def of(cls, specs: Sequence[RunSpec], workers: int) -> "Offer":
        devices, offered = sum(spec.scenario.devices.count for spec in specs), None
        if target := specs[0].target:
            variables = sorted(name[1:] for name in target.variables)
            stays = bool(tie_to_master(specs))
            preflight = specs[0].preflight
            assert preflight is not None
            offered = OfferedTarget(
                target.source, str(target.folder), variables, stays, _addresses(target), preflight
            )
        return cls(_own_version(), socket.gethostname(), -(-devices // workers), offered)


class Acceptance(msgspec.Struct):
    """A worker's answer to an offer."""

    host: str
    obstacle: str  # to its reaching the target itself, if there is one
    values: str  # a digest of its variables


def _own_version() -> str:
    return f"chaoslab {version('chaoslab')} with Locust {version('locust')}"


def _digest(content: object) -> str:
    return hashlib.sha256(ascii(content).encode()).hexdigest()


def _addresses(target: Target) -> str:
    return _digest([target.replicas, target.origins])


def values_of(target: Target | None) -> str:
    return _digest(target and sorted(target.variables.items()))


def tie_to_master(specs: Sequence[RunSpec]) -> str:
    """Why only the master could carry the gateways of these runs on a target, if so."""
    if any(spec.kills_target for spec in specs):
        return "it restarts the target"
    if any(spec.target and isinstance(spec.target.executions, ExecutionsLog) for spec in specs):
        return "it reads the target's log"
    return ""


async def consider(offer: Offer, connection: trio.SocketStream) -> Acceptance:
    """The answer to an offer that came by that connection. Raises UsageError to decline it."""
    if offer.version != _own_version():
        raise UsageError(
            f"The master has {offer.version}, and this worker {_own_version()}. Install the same."
        )
    allow_open_files(offer.devices)
    host, target = socket.gethostname(), _own_target(offer.target) if offer.target else None
    if not (offer.target and target) or offer.target.stays_with_master:
        return Acceptance(host, "", values_of(target))
    # A tunnel looks like loopback too, and a container may have its host's name.
    ends = connection.socket.getsockname()[0], connection.socket.getpeername()[0]
    is_with_master = host == offer.host and ends[0] == ends[1]
    obstacle = await _obstacle(target, offer.target.preflight, is_with_master)
    return Acceptance(host, obstacle, values_of(target))


def _own_target(offered: OfferedTarget) -> Target:
    if unset := [name for name in offered.variables if not os.environ.get(name, "").strip()]:
        raise UsageError(
            f"The master's target file needs {', '.join(unset)}. Values are not handed out: set "
            "them here as they are on the master."
        )
    target = parse_target(offered.source, "the master's target", folder=Path(offered.folder))
    if _addresses(target) != offered.addresses:
        raise UsageError(
            "With this worker's variables, the target file leads to another address than on the "
            f"master. Set {', '.join(offered.variables)} here as on the master."
        )
    return target


async def _obstacle(target: Target, preflight: Preflight, is_with_master: bool) -> str:
    # Elsewhere, whatever listens at a loopback address is not the target.
    if not is_with_master and set(remote_origins(target)) != {*target.replicas, *target.origins}:
        return "the target is on the master's loopback"
    places = [(target.origin, replica) for replica in range(len(target.replicas))]
    try:
        with trio.fail_after(_REACH_S):
            for origin, replica in (*places, *((other, 0) for other in target.origins[1:])):
                await trio.aclose_forcefully(await open_stream(target, origin, replica))
        # It may let anybody connect, and still serve only certain addresses.
        await _try_job(target, preflight)
    except (OSError, TargetError) as error:
        return str(error).rstrip(".")
    except trio.TooSlowError:
        return "it did not answer in time"
    return ""


async def _try_job(target: Target, preflight: Preflight) -> None:
    """Makes a job and sees it out, or it would hold a place that the run's own jobs need."""
    with closing(Session(target)) as session:
        with trio.fail_after(_SUBMIT_S):
            job = await session.submit("worker")
        over_by = trio.current_time() + 1.5 * preflight.took
        try:
            await follow_to_end(session, job, *preflight.streams[:1])
        except TargetError:
            await trio.sleep_until(over_by)
            raise
