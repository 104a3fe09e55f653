"""The wiring and the fault scheduler, with a `Device` and a `System` that neither has met."""

import trio

from chaoslab.engines.wiring import Wiring
from chaoslab.interfaces import Device, System
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.recorder import Recorder
from chaoslab.runtime.streams import Inbox
from chaoslab.runtime.virtual_clock import run_seeded
from chaoslab.scenario.load import parse
from chaoslab.systems.reference.system import reference_gateway
from chaoslab_reports.checker.run import assess
from chaoslab_reports.history import events as h
from lab_runs import fault


class Watched(Device):
    """An app that the lab cannot control."""

    returns = 0

    async def run(self):
        await trio.sleep_forever()

    def signal_return(self):
        self.returns += 1


class Silent(System):
    """A server that takes every request and never answers."""

    def __init__(self, wiring):
        self._wiring = wiring

    async def start(self, nursery):
        wiring = self._wiring
        self.gateway = reference_gateway(
            wiring.spec.scenario.proxy, lambda sink: Inbox(), wiring.scheduler, wiring.recorder
        )


def wired(text, main):
    """The history of `main(wiring)`."""
    spec = RunSpec(parse(f'duration = "5m"\ndevices.count = 1\n{text}', "test"), "default")

    async def play(scheduler):
        wiring = Wiring(spec, scheduler, Recorder(scheduler.now))
        await main(wiring)
        scheduler.clear()
        return await wiring.history(wiring.recorder.events, scheduler.now())

    return run_seeded(play, 1)


def watching(text, script):
    """When each fault began and ended, while `script(wiring, device, nursery)` played."""

    async def main(wiring):
        async with trio.open_nursery() as nursery:
            await wiring.start_system(Silent(wiring), nursery)
            device = Watched(0, wiring.route(0), wiring.recorder)
            wiring.devices.append(device)
            wiring.begin(nursery, device.next_time("request"))
            await trio.sleep(10)
            await script(wiring, device, nursery)
            wiring.end()
            nursery.cancel_scope.cancel()

    events = wired(text, main)
    began = [(e.kind, e.at, e.enacted_by) for e in events if isinstance(e, h.FaultBegan)]
    return began, [e.at for e in events if isinstance(e, h.FaultEnded)]


def test_simulated_devices_meet_any_system_and_the_one_checker_judges_it():
    history = wired("", lambda wiring: wiring.play(Silent(wiring)))
    assert [operation.outcome for operation in assess(history).operations] == ["lost"]


def test_faults_count_from_a_milestone_and_are_in_force_before_its_request_leaves():
    async def script(wiring, device, nursery):
        assert len(wiring.faults.waiting) == 2
        device.reach("request")
        await wiring.faults.catch_up()
        assert device.route.link.path.offline
        await trio.sleep(20)
        assert device.returns == 1

    began, ended = watching(fault("offline", "0s", "2s") + fault("outage", "5s", "1s"), script)
    assert began == [("offline", 10, "link"), ("outage", 15, "gateway")]
    assert ended == [12, 16]


def test_a_fault_added_later_waits_for_the_next_tap_and_can_be_healed():
    async def script(wiring, device, nursery):
        device.reach("tap")
        (planned,) = wiring.plan.devices[0].faults
        added = wiring.faults.add(nursery, planned, device, device.next_time("tap"))
        await trio.sleep(5)
        assert wiring.faults.in_force == []
        device.reach("tap")
        await trio.sleep(3)
        assert wiring.faults.in_force == [added]
        await wiring.faults.heal([added])
        assert not device.route.link.path.offline

    assert watching(fault("offline", "1s", "1m"), script) == ([("offline", 16, "link")], [18])


def test_what_the_lab_cannot_do_to_an_app_is_left_to_a_person():
    async def script(wiring, device, nursery):
        device.reach("request")
        await trio.sleep(20)

    began, ended = watching(fault("suspend", "1s", "2s") + fault("kill", "5s"), script)
    assert began == [("suspend", 11, "person"), ("kill", 15, "person")]
    assert ended == [13, 15]
