"""A Redis or a Temporal of the lab's own, on loopback.

Both wait for the disk at each commit, as the reference server does, so that they compare fairly.
"""

import secrets
from contextlib import suppress
from pathlib import Path

import trio

from chaoslab.errors import LabError
from chaoslab.runtime.processes import run_supervised
from chaoslab.runtime.sockets import LOOPBACK, free_port
from chaoslab.systems.reference.backends.needs import NEEDS, find_program
from chaoslab_server.jobs.model import Backend

_STARTUP_S = 60


class PrivateBackend:
    """Its data is in `folder`, so a second `run` carries on from the first."""

    def __init__(self, backend: Backend, folder: Path) -> None:
        self._backend = backend
        self._folder = folder
        self._port = free_port()
        self._password = secrets.token_hex(16)

    @property
    def address(self) -> str:
        place = f"{LOOPBACK}:{self._port}"
        return f"redis://:{self._password}@{place}" if self._backend == "bullmq" else place

    async def run(self, *, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Until cancelled, which is `kill -9`. It has started once it listens."""
        name = NEEDS[self._backend].program

        async def report_when_listening() -> None:
            with trio.move_on_after(_STARTUP_S):
                while True:
                    with suppress(OSError):
                        await (await trio.open_tcp_stream(LOOPBACK, self._port)).aclose()
                        return task_status.started()
                    await trio.sleep(0.05)
            raise LabError(f"{name} did not listen within {_STARTUP_S} s.")

        options = self._redis_options() if self._backend == "bullmq" else self._temporal_options()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(report_when_listening)
            await run_supervised(
                name, [str(find_program(self._backend)), *options], self._folder, {}
            )
            raise LabError(f"{name} stopped in the middle of the run.")

    def _redis_options(self) -> list[str]:
        # In a file, since any user of the machine can read a command line.
        (self._folder / "redis.conf").write_text(
            f"bind {LOOPBACK}\nport {self._port}\nrequirepass {self._password}\n"
            'appendonly yes\nappendfsync always\nsave ""\n'
        )
        return ["redis.conf"]

    def _temporal_options(self) -> list[str]:
        return [
            *("server", "start-dev", "--headless", "--ip", LOOPBACK, "--port", str(self._port)),
            *("--db-filename", "temporal.db"),
            *("--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=FULL"),
            *("--disable-config-env", "--disable-config-file"),
        ]
