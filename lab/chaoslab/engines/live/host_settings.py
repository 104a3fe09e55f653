"""What a devices' process is told about the host that it runs on."""

import msgspec

from chaoslab.runtime.sockets import Address

BERTH_VARIABLE = "CHAOSLAB_BERTH"
HOME_VARIABLE = "CHAOSLAB_HOME"  # the user's own, which Locust is not given


class HostSettings(msgspec.Struct, frozen=True):
    engine_fd: int
    toxiproxy: Address
    # The rest is for a worker.
    door: Address | None = None
    ticket: str = ""  # opens the door to its connections
    name: str = ""
    prefix: str = ""  # of its proxies' names, since workers may share a Toxiproxy

    @property
    def where(self) -> str:
        """To follow the name of a part of the lab."""
        return f" of {self.name}" if self.name else ""
