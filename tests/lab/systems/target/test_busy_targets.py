"""Targets whose queue is shared with other customers, or that limit each user's jobs."""

import pytest
import trio

from flawed_api import FlawedApi
from lab.features.check.checking import check, on_virtual_clock
from lab.systems.target.virtual_target import run_against, run_on

LOST_RESPONSE = """
duration = "8s"
compare = ["default"]
devices.count = 1
[[faults]]
kind = "lost-response"
after = "tap"
answers = 1
"""
HALF_SUSPENDED = """
duration = "60s"
compare = ["default"]
devices = {{ count = {devices}, start = "0s..1s" }}
[[faults]]
kind = "suspend"
connections = "reset"
share = "50%"
after = "accepted"
at = "1.5s"
for = "1s"
"""


class SharedQueue(FlawedApi):
    """One worker. A repeat gets the first job's ID, and finds other customers' work queued."""

    def __init__(self, others_s, reruns):
        super().__init__("one-worker")
        self.others_s, self.reruns = others_s, reruns

    async def _submit(self, connection, key, body):
        if key in self._keys:
            self.nursery.start_soon(self._queued, body["ticket"])
        return await super()._submit(connection, key, body)

    async def _queued(self, ticket):
        async with self._workers:
            await trio.sleep(self.others_s)
            self.runs[ticket] += self.reruns


@pytest.mark.parametrize(
    ("others_s", "reruns", "verdict"),
    [(20, True, "fail"), (20, False, "pass"), (1000, True, "inconclusive")],
)
def test_a_repeat_that_may_still_be_queued_is_waited_for(others_s, reruns, verdict):
    tried = run_against(SharedQueue(others_s, reruns), LOST_RESPONSE, executions=True)
    assert tried.run.verdict == verdict
    assert tried["duplicate_jobs"] == (verdict == "fail")


class RerunsEndedJobs(SharedQueue):
    async def _answer(self, connection, head, body):
        if head.method == b"OPTIONS":
            return await connection.reply(405, {})
        return await super()._answer(connection, head, body)

    async def _submit(self, connection, key, body):
        if getattr(self._keys.get(key), "is_over", False):
            self.nursery.start_soon(self._later, body["ticket"])
        return await FlawedApi._submit(self, connection, key, body)

    async def _later(self, ticket):
        await trio.sleep(2)  # so behind the probes' other jobs
        await self._queued(ticket)


@pytest.mark.parametrize(
    ("others_s", "reruns", "verdict"),
    [(20, True, "fail"), (20, False, "pass"), (1000, True, "unknown")],
)
def test_the_probes_wait_for_it_too(others_s, reruns, verdict):
    with on_virtual_clock(RerunsEndedJobs(others_s, reruns)) as api:
        found = check(api.target("http://127.0.0.1:9", executions=True))
    assert found["key-after-finish"].verdict == verdict


class OneJobForEachUser(FlawedApi):
    async def _submit(self, connection, key, body):
        user = body["ticket"].rpartition("/")[2]
        running = (job for job in self.made if not job.is_over)
        if key not in self._keys and any(job.ticket.endswith(f"/{user}") for job in running):
            return 403, {}
        return await super()._submit(connection, key, body)


@pytest.mark.parametrize("devices", [2, 12])
def test_a_limit_for_each_user_does_not_hide_that_a_fault_fails_jobs(devices):
    api = OneJobForEachUser("drop-cancels", job_s=5)
    text = api.target("http://127.0.0.1:9", executions=False)
    text = text.replace('"{operation}"', '"{operation}/{name}"')
    text += "".join(f'[[users]]\nname = "u{number}"\n' for number in range(devices))
    tried = run_on(api, text, HALF_SUSPENDED.format(devices=devices))
    assert tried.run.verdict == "fail"
    assert sum(each.failed_by_fault for each in tried.run.operations) == devices // 2
