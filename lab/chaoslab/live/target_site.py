"""One run's gateway in front of someone else's API."""

import sys
from functools import cache

import trio

from chaoslab.live.channel import Finished
from chaoslab.live.clock import RunClock
from chaoslab.live.site import LiveSite
from chaoslab.run_spec import RunSpec
from chaoslab.site import Site
from chaoslab.target.controls import Controls
from chaoslab.target.observed import ObservedTarget
from chaoslab_reports.history import Event


@cache
def _say_once(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


class TargetSite(LiveSite):
    def __init__(self, spec: RunSpec, clock: RunClock, controls: Controls) -> None:
        super().__init__(spec, clock)
        self._controls = controls

    async def _build(self, nursery: trio.Nursery) -> Site:
        self._target = ObservedTarget(
            self.spec, self._controls, self.agenda, self.recorder, nursery, _say_once
        )
        return Site(self._target.gateway, None)

    async def finish(self, devices: Finished) -> list[Event]:
        return await self._target.complete(await super().finish(devices))
