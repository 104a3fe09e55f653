"""One run's gateway in front of someone else's API."""

import sys
from functools import cache

import trio

from chaoslab.engines.live.channel import Finished
from chaoslab.engines.live.clock import RunClock
from chaoslab.engines.live.site import LiveSite
from chaoslab.plan.spec import RunSpec
from chaoslab.systems.site import Site
from chaoslab.systems.target.controls import Controls
from chaoslab.systems.target.system import ObservedTarget
from chaoslab_reports.history.events import Event


@cache
def _say_once(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


class TargetSite(LiveSite):
    def __init__(self, spec: RunSpec, clock: RunClock, controls: Controls) -> None:
        super().__init__(spec, clock)
        self._controls = controls

    async def _build(self, nursery: trio.Nursery) -> Site:
        self._target = ObservedTarget(
            self.spec, self._controls, self.scheduler, self.recorder, nursery, _say_once
        )
        return Site(self._target.gateway, None)

    async def finish(self, devices: Finished) -> list[Event]:
        return await self._target.complete(await super().finish(devices))
