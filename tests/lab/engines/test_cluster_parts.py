"""The parts by which workers share a run: the handshake, the tunnel, the count and the merge."""

from collections import Counter
from contextlib import suppress
from functools import partial
from random import Random
from types import SimpleNamespace

import msgspec
import pytest
import trio

from chaoslab.engines.live import channel as m
from chaoslab.engines.live.cluster import handshake
from chaoslab.engines.live.cluster.merge import merge
from chaoslab.engines.live.cluster.offer import Offer, _try_job, consider, tie_to_master
from chaoslab.engines.live.cluster.services import Services
from chaoslab.engines.live.cluster.shared import ASK_EVERY_S, SharedCounter, SharedJobs
from chaoslab.engines.live.cluster.tunnel import Tunnel
from chaoslab.engines.live.cluster.worker import work
from chaoslab.engines.live.early_stop import CountedJobs
from chaoslab.errors import UsageError
from chaoslab.plan.spec import RunSpec
from chaoslab.runtime.interrupts import ungrouped
from chaoslab.runtime.scheduler import Scheduler
from chaoslab.runtime.sockets import LOOPBACK, Address, free_port, listen, splice
from chaoslab.runtime.streams import Inbox
from chaoslab.scenario.load import load
from chaoslab.systems.target.job_tracker import SAME_JOB_ID
from chaoslab.target_file.load import parse_target
from chaoslab.target_file.model import Preflight
from chaoslab_reports.history import events as h
from flawed_api import FlawedApi
from lab.systems.target.virtual_target import against

TOKEN = "a-token-for-the-tests"


def pair():
    return map(trio.SocketStream, trio.socket.socketpair())


async def test_a_relay_with_a_certificate_of_its_own_gets_in_nowhere(nursery):
    (worker, near), (far, master) = pair(), pair()
    admitted = []

    async def admit():
        admitted.append(await handshake.admit(master, handshake.MasterKey(), TOKEN))

    nursery.start_soon(admit)
    opened = trio.SSLStream(near, handshake.MasterKey().context, server_side=True)
    onward = trio.SSLStream(far, handshake._context(handshake.ssl.PROTOCOL_TLS_CLIENT))
    nursery.start_soon(splice, opened, onward)
    async with worker, master:
        with pytest.raises(UsageError, match="something in between"):
            await handshake.secure(worker, TOKEN)
        await trio.testing.wait_all_tasks_blocked()
        assert admitted == [None]


async def test_a_toxiproxy_on_another_host_is_refused_unasked(tmp_path):
    with pytest.raises(UsageError, match="Toxiproxy has no TLS"), ungrouped():
        await work(Address(LOOPBACK, 9), TOKEN, Address("far.invalid", 8474), tmp_path, print)


async def test_messages_arrive_whole_however_they_are_cut(nursery):
    ours, theirs = trio.testing.memory_stream_pair()
    sent, taken = [m.Carried(n, bytes(range(n))) for n in range(40)], []
    nursery.start_soon(m.Channel(ours).run, taken.append)
    text, random = b"".join(msgspec.json.encode(each) + b"\n" for each in sent), Random(1)
    while text:
        await theirs.send_all(text[: (size := random.choice((1, 7, 300)))])
        await trio.testing.wait_all_tasks_blocked()
        text = text[size:]
    assert taken == sent


def test_the_tunnel_keeps_connections_apart_and_a_reset_a_reset():
    accepted = {}

    def accept(run, device, to_device):
        accepted[run, device] = to_device, (inbox := Inbox())
        return inbox

    near = Tunnel(lambda message: far.take(message))
    far = Tunnel(near.take, accept)
    answers = [Inbox(), Inbox()]
    first, second = near.dial(0, 7, answers[0]), near.dial(1, 7, answers[1])
    first.feed(b"one")
    second.feed(b"two")
    first.close()
    first.feed(b"late")
    accepted[0, 7][0].feed(b"crossed the close")
    accepted[1, 7][0].feed(b"part")
    accepted[1, 7][0].reset(ConnectionResetError())
    assert [(inbox.take(), inbox.ended) for _, inbox in accepted.values()] == [
        (b"one", True),
        (b"two", False),
    ]
    assert [each.take() for each in answers] == [b"", b"part"]
    with pytest.raises(ConnectionResetError):
        answers[1].take()


@pytest.mark.parametrize("seed", range(6))
def test_gateways_together_admit_what_one_would_however_uneven_their_load(seed):
    random, now, asked = Random(seed), 0.0, []
    scheduler, capacity = Scheduler(lambda: now), random.choice((1, 3, 50, 400))
    services = Services([], 4, CountedJobs(lambda: now), None, print, None)

    def gateway(away):
        serve = services.for_worker(lambda m: scheduler.after(away, lambda: counter.told(m.taken)))

        def send(message):
            asked.append(message)
            scheduler.after(away, lambda: serve(message))

        counter = SharedCounter(0, capacity, send, scheduler)
        return counter

    counters = [gateway(away) for away in (0.0001, 0.002, 0.02, 0.005)]
    came, admitted, waits = Counter(), Counter(), []

    def request(counter, at):
        def then(place):
            admitted[int(at)] += place <= capacity
            waits.append(now - at)

        came[int(at)] += 1
        scheduler.at(at, lambda: counter.count(int(at), then))

    for second, many in enumerate((2, 40, 399, 400, 401, 5000)):
        weights = [random.random() ** 4 for _ in counters]
        for counter in random.choices(counters, weights, k=many):
            request(counter, second + random.random())
    while (now := scheduler.next_due()) < 10:
        scheduler.run_due()
    assert admitted == {second: min(count, capacity) for second, count in came.items()}
    assert (len(waits), max(waits) < 0.041 + ASK_EVERY_S) == (came.total(), True)
    assert max(Counter(each.second for each in asked).values()) <= 4 * (1 / ASK_EVERY_S + 1)


def test_the_master_adds_up_the_workers_jobs_and_says_when_one_last_ended():
    jobs, told = CountedJobs(lambda: 0.0), []
    one, other = (Services([], 2, jobs, None, print, None).for_worker(told.append) for _ in "12")
    one(m.JobsChanged([(1.0, 1), (1.1, 1), (4.9, -1)]))
    other(m.JobsChanged([(1.5, 1), (3.0, -1)]))
    other(m.TimeAsked(0.0))
    assert (jobs.running, told[0].last_job_end_at) == (1, 4.9)


def history(end, *events, precision=0.1):
    start = RunSpec(load("calm"), "default", "live").first_event()
    return [msgspec.structs.replace(start, end_precision_s=precision), *events, h.RunEnded(end)]


def began(at, fault=0, device=None):
    return h.FaultBegan(at, fault, "outage", device, "gateway", lasts=True)


def test_a_fault_on_all_stands_once_and_lasts_until_every_gateway_is_rid_of_it():
    own = [began(3.0, 2, 0), began(3.1, 2, 1)]
    start, *events, end = merge(
        [
            history(9.0, began(1.01), h.FaultEnded(2.0, 0, None), own[0], began(8.0, 1)),
            history(
                9.1,
                *(began(1.0), h.FaultEnded(2.02, 0, None), own[1]),
                *(began(8.0, 1), h.FaultEnded(9.05, 1, None)),
                precision=0.4,
            ),
        ]
    )
    assert events == [began(1.0), h.FaultEnded(2.02, 0, None), *own, began(8.0, 1)]
    assert (start.end_precision_s, end.at) == (0.4, 9.1)


def test_controls_and_doubts_that_every_worker_has_stand_once():
    both = [h.ControlEnded(5, "failed"), h.ControlEnded(5, "completed"), h.Doubted(5, "why")]
    assert merge([history(5), history(5, *both), history(5, *both)])[1:-1] == both


@pytest.mark.parametrize(("second", "doubts"), [("b", []), ("a", [SAME_JOB_ID])])
def test_one_job_id_on_two_workers_is_doubted(second, doubts):
    parts = [history(5, h.JobCreated(1, f"d{n}-1", job)) for n, job in enumerate(("a", second))]
    assert [each.reason for each in merge(parts) if isinstance(each, h.Doubted)] == doubts


def specs_on(url, scenario="calm", more=""):
    text = FlawedApi().target("${API_URL}", executions=False) + more
    target = parse_target(text, "api.toml", {"API_URL": url})
    return [
        RunSpec(load(scenario), "default", "live").against(target, Preflight(1, "completed"), "s")
    ]


@pytest.fixture
async def connected():
    """A port that listens, and a connection to it."""
    listener, port = await listen()
    async with listener, await trio.open_tcp_stream(LOOPBACK, port) as connection:
        yield f"http://{LOOPBACK}:{port}", connection


async def test_a_worker_says_whether_it_can_use_the_target(nursery, monkeypatch):
    async def answer(status, stream):
        with suppress(trio.BrokenResourceError):
            await stream.receive_some()
            body = b'{"id": "1", "phase": "printed"}'
            head = b"HTTP/1.1 %d X\r\nLocation: /prints/1\r\nConnection: close\r\n\r\n" % status
            async with stream:
                await stream.send_all(head + body)

    async def obstacle(status, **changes):
        listener, port = await listen()
        nursery.start_soon(trio.serve_listeners, partial(answer, status), [listener])
        monkeypatch.setenv("API_URL", url := f"http://{LOOPBACK}:{port if status else free_port()}")
        offer = msgspec.structs.replace(Offer.of(specs_on(url), 2), **changes)
        async with await trio.open_tcp_stream(LOOPBACK, port) as connection:
            return (await consider(offer, connection)).obstacle

    assert await obstacle(202) == ""
    assert await obstacle(202, host="elsewhere") == "the target is on the master's loopback"
    assert "it answered 403" in await obstacle(403)
    assert "cannot connect" in await obstacle(0)


def test_a_workers_trial_job_is_over_before_it_joins():
    async def main(scheduler):
        spec = specs_on("http://127.0.0.1:9")[0]
        await _try_job(spec.target, spec.preflight)
        return [job.phase for job in api.made]

    api = FlawedApi(job_s=25)
    assert against(api, main) == ["printed"]


async def test_a_worker_whose_variables_lead_elsewhere_is_refused(connected, monkeypatch):
    url, connection = connected
    monkeypatch.setenv("API_URL", url)
    with pytest.raises(UsageError, match=r"another address than on the master.+Set API_URL"):
        await consider(Offer.of(specs_on("http://127.0.0.1:9"), 2), connection)


def test_a_restart_or_a_log_keeps_the_gateway_with_the_master():
    url, log = "http://127.0.0.1:9", '\n[executions]\nfile = "app.log"\nstarted = "go {operation}"'
    assert tie_to_master(specs_on(url, "polling-storm")) == ""
    assert tie_to_master(specs_on(url, "server-restart")) == "it restarts the target"
    assert tie_to_master(specs_on(url, more=log)) == "it reads the target's log"


SESSION = SimpleNamespace(api=SimpleNamespace(salt="s"))


def with_workers(api, count, play):
    """What `play(number, jobs)` gives for each of that many workers of one master."""
    found = {}

    async def work(services, number):
        jobs = SharedJobs(count, services.for_worker(lambda answer: jobs.told(answer)))
        found[number] = await play(number, jobs)

    async def main(scheduler):
        specs, jobs = specs_on("http://127.0.0.1:9"), CountedJobs(trio.current_time)
        async with trio.open_nursery() as nursery:
            services = Services(specs, count, jobs, None, print, nursery)
            for number in range(count):
                nursery.start_soon(work, services, number)

    against(api, main)
    return [found[number] for number in range(count)]


@pytest.mark.parametrize(("apart_s", "at_once"), [(0, 12), (10, 6)])
def test_controls_run_once_and_as_many_at_once_as_the_workers_had_together(apart_s, at_once):
    async def play(number, jobs):
        for at, change in [(number * apart_s, 1), (number * apart_s + 5, -1)] * 6:
            jobs.note(at, change)
        await jobs.latest(SESSION, 0)
        return await jobs.under_load(SESSION, ())

    assert with_workers(api := FlawedApi(), 2, play) == [["completed"] * at_once] * 2
    assert len(api.made) == at_once


@pytest.mark.parametrize(("needing", "made"), [((), 0), ((0, 2), 1)])
def test_no_gateway_counts_executions_before_all_have_seen_their_jobs_out(needing, made):
    async def play(number, jobs):
        began = trio.current_time()
        await trio.sleep(100 * number)
        ended = await jobs.one_more(SESSION, "last", (), needed=number in needing)
        return ended, trio.current_time() - began > 199, await jobs.latest(SESSION, 7 * number)

    assert with_workers(api := FlawedApi(), 3, play) == [(bool(made), True, 14)] * 3
    assert len(api.made) == made


def test_a_control_that_never_ends_is_no_proof_that_jobs_complete():
    async def play(number, jobs):
        for _ in range(3):
            jobs.note(0, 1)
        await jobs.latest(SESSION, 0)
        return await jobs.under_load(SESSION, ())

    assert with_workers(FlawedApi(job_s=1e6), 1, play) == [["failed"] * 3]


def test_controls_beyond_the_runs_load_may_outlast_the_timeout_in_a_queue():
    async def play(number, jobs):
        return await jobs.under_load(SESSION, ())

    assert with_workers(FlawedApi("one-worker", job_s=15), 1, play) == [["completed"] * 2]
