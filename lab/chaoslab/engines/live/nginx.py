"""A private nginx on loopback, which reads and writes nothing outside a folder of its own."""

import socket
import tempfile
from dataclasses import replace
from pathlib import Path

import trio

from chaoslab.engines.live import nginx_program
from chaoslab.engines.live.layout import free_port
from chaoslab.engines.live.programs import run_tethered
from chaoslab.errors import LabError
from chaoslab.gateway.settings import GatewaySettings
from chaoslab.runtime.sockets import LOOPBACK

_STARTUP_S = 30
_CONNECTIONS_PER_DEVICE = 8  # each stream takes two, and dead ones linger

# One process that never changes user, so that it works alike for root and for anyone else. The
# limits that a scenario does not speak of are lifted, so that they cannot bend a run.
_CONFIG = """\
daemon off;
master_process off;
pid nginx.pid;
lock_file nginx.lock;
error_log stderr crit;
events {{ worker_connections {connections}; }}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    scgi_temp_path scgi;
    uwsgi_temp_path uwsgi;
    client_max_body_size 0;
    client_body_timeout 8d;
    keepalive_timeout 8d;
    keepalive_requests 1000000000;
    server {{
        listen {loopback}:{port} backlog={backlog};
        proxy_set_header Host $http_host;
        proxy_read_timeout {read_timeout};
        # Stated, since they are the defaults only on some versions and machines.
        proxy_http_version 1.0;
        proxy_buffer_size 4k;
        proxy_buffers 8 4k;
        location = /nginx-is-up {{ return 204; }}
        location / {{
            {directives}
            {upgrades}
            proxy_pass http://{loopback}:{upstream};
        }}
        location @websocket {{
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection upgrade;
            proxy_pass http://{loopback}:{upstream};
        }}
    }}
}}
"""
# Apart from other requests, since HTTP/1.1 to the server would change how those are buffered.
_UPGRADES = "error_page 418 = @websocket; if ($http_upgrade) { return 418; }"


def left_to_gateway(proxy: GatewaySettings) -> GatewaySettings:
    """In front of a real nginx, the gateway only witnesses, counts and limits capacity."""
    return replace(proxy, buffering="off", websocket=True, idle_timeout=None)


async def run_nginx(
    proxy: GatewaySettings,
    upstream: int,
    devices: int,
    directives: str = "",
    *,
    task_status: trio.TaskStatus[int] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Until cancelled, in front of the port `upstream`. Reports its own port once that answers."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="chaoslab-nginx-") as folder:
        config = _CONFIG.format(
            loopback=LOOPBACK,
            port=port,
            backlog=socket.SOMAXCONN,
            upstream=upstream,
            connections=256 + _CONNECTIONS_PER_DEVICE * devices,
            read_timeout=f"{round(proxy.idle_timeout * 1000)}ms" if proxy.idle_timeout else "8d",
            upgrades=_UPGRADES if proxy.websocket else "",
            directives=directives,
        )
        await trio.Path(folder, "nginx.conf").write_text(config, "utf-8")

        async def report_when_up() -> None:
            with trio.move_on_after(_STARTUP_S):
                while not await _answers(port):  # noqa: ASYNC110 (another process)
                    await trio.sleep(0.05)
                task_status.started(port)
                return
            raise LabError(f"nginx did not answer within {_STARTUP_S} s.")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(report_when_up)
            command = [str(nginx_program.require()), "-p", folder, "-c", "nginx.conf"]
            await run_tethered("nginx", command, Path(folder), {})
            raise LabError("nginx stopped in the middle of the run.")


async def _answers(port: int) -> bool:
    try:
        async with await trio.open_tcp_stream(LOOPBACK, port) as stream:
            await stream.send_all(b"GET /nginx-is-up HTTP/1.0\r\n\r\n")
            return (await stream.receive_some()).startswith(b"HTTP/1.1 204")
    except (OSError, trio.BrokenResourceError):
        return False
