"""Threads, locks and queues in a guest."""

import json
import textwrap

import pytest

from chaoslab.errors import UsageError
from guest_driver import printed

HEAD = """
import asyncio, concurrent.futures as futures, json, queue, threading, time

def started(target, *args):
    thread = threading.Thread(target=target, args=args)
    thread.start()
    return thread
"""


def run(serve, source, **options):
    return printed(serve, HEAD + textwrap.dedent(source), **options)


def test_each_way_to_wait_takes_its_timeout_in_virtual_time(serve):
    source = """
    held, reentrant, condition = threading.Lock(), threading.RLock(), threading.Condition()
    held.acquire()
    sleeper = started(lambda: (reentrant.acquire(), time.sleep(1e6)))
    time.sleep(1)
    full = queue.Queue(1)
    full.put(1)

    def notified():
        with condition:
            condition.wait_for(lambda: False, 3600)

    waits = {
        "sleep": lambda: time.sleep(3600),
        "Lock": lambda: held.acquire(timeout=3600),
        "RLock": lambda: reentrant.acquire(timeout=3600),
        "Condition": notified,
        "Event": lambda: threading.Event().wait(3600),
        "Semaphore": lambda: threading.Semaphore(0).acquire(timeout=3600),
        "Barrier": lambda: threading.Barrier(2).wait(3600),
        "Queue.get": lambda: queue.Queue().get(timeout=3600),
        "Queue.put": lambda: full.put(2, timeout=3600),
        "SimpleQueue": lambda: queue.SimpleQueue().get(timeout=3600),
        "join": lambda: sleeper.join(3600),
        "join main": lambda: threading.current_thread() is main or main.join(3600),
        "Future": lambda: futures.Future().result(3600),
    }
    main, result = threading.main_thread(), {}

    def measure(name, where):
        before = time.monotonic()
        try:
            waits[name]()
        except (queue.Empty, queue.Full, TimeoutError, threading.BrokenBarrierError):
            pass
        result[f"{name} {where}"] = time.monotonic() - before

    for name in waits:
        started(measure, name, "on a worker").join(7200)
        if name != "join main":
            measure(name, "on the main thread")
    """
    waited = run(serve, source)
    assert len(waited) == 25
    assert waited == pytest.approx(dict.fromkeys(waited, 3600))


def test_each_way_to_wake_a_thread_works(serve):
    source = """
    def woken_after(wake, wait):
        before = time.monotonic()
        threading.Timer(60, wake).start()
        wait()
        return time.monotonic() - before

    lock, event, semaphore = threading.Lock(), threading.Event(), threading.Semaphore(0)
    lock.acquire()
    items, simple, future = queue.Queue(), queue.SimpleQueue(), futures.Future()
    loop = asyncio.new_event_loop()
    result = [
        woken_after(lock.release, lock.acquire),
        woken_after(event.set, event.wait),
        woken_after(semaphore.release, semaphore.acquire),
        woken_after(lambda: items.put(1), items.get),
        woken_after(lambda: simple.put(1), simple.get),
        woken_after(lambda: future.set_result(1), future.result),
        woken_after(lambda: loop.call_soon_threadsafe(loop.stop), loop.run_forever),
        woken_after(int, lambda: started(time.sleep, 60).join()),
        woken_after(int, lambda: started(asyncio.run, asyncio.sleep(60)).join()),
        woken_after(int, lambda: asyncio.run(asyncio.to_thread(time.sleep, 60))),
    ]
    """
    assert run(serve, source) == pytest.approx([60] * 10, abs=0.02)


def test_the_seed_decides_the_order_of_threads(serve):
    source = """
    result, go = [], threading.Event()

    def work(number):
        go.wait()
        result.append(number)
        return number

    with futures.ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(work, number) for number in range(8)]
        time.sleep(1)
        go.set()
    result += [job.result() for job in futures.as_completed(jobs)]
    """
    first, again, other = (run(serve, source, seed=seed) for seed in "112")
    assert first == again != other
    assert sorted(first) == sorted([*range(8)] * 2)


def test_what_a_thread_leaves_is_freed_before_another_runs(serve):
    source = """
    local, result = threading.local(), []

    class Resource:
        def __del__(self):
            sum(range(1_000_000))
            time.sleep(5)
            result.append("closed")

    started(lambda: setattr(local, "resource", Resource())).join()
    result.append("joined")
    """
    assert run(serve, source) == ["closed", "joined"]


def test_a_busy_thread_starves_nobody(serve):
    source = """
    lock, result = threading.Lock(), []

    def hog():
        while not result:
            with lock:
                time.sleep(1)

    started(hog)
    time.sleep(0.5)
    with lock:
        result.append(round(time.monotonic()))
    """
    assert run(serve, source) == [1]


def test_threads_that_import_one_slow_module_wait_for_each_other(serve, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/slow.py").write_text("import time\ntime.sleep(10)\nvalue = 7\n")
    source = """
    result = []
    threads = [started(lambda: result.append(__import__("slow").value)) for _ in range(3)]
    time.sleep(1)
    import slow
    for thread in threads:
        thread.join()
    result.append(round(time.monotonic()))
    """
    assert run(serve, source) == [7, 7, 7, 10]


FASTAPI = """
import asyncio, queue, threading, time
from fastapi import BackgroundTasks, Depends, FastAPI

app, done, inbox = FastAPI(), [], queue.Queue()
first, second = threading.Lock(), threading.Lock()

def worker():
    while True:
        time.sleep(inbox.get())
        done.append(round(time.monotonic()))

threading.Thread(target=worker, daemon=True).start()

@app.get("/sleep")
def sleep(tasks: BackgroundTasks):
    time.sleep(10)
    tasks.add_task(inbox.put, 100)
    return round(time.monotonic())

@app.get("/blocked")
async def blocked():
    time.sleep(10)
    return round(time.monotonic())

@app.get("/done")
async def get_done():
    return done

@app.get("/gaps")
async def gaps():
    before = time.monotonic()
    during = await asyncio.to_thread(time.monotonic)
    return during - before, time.monotonic() - during

def exclusive():
    with first:
        yield

@app.get("/exclusive", dependencies=[Depends(exclusive)])
async def one_at_a_time():
    await asyncio.sleep(10)
    return round(time.monotonic())

@app.get("/held")
async def held_over_an_await():
    with first:
        await asyncio.sleep(1)

@app.get("/forth")
def forth():
    with first:
        time.sleep(1)
        with second:
            pass

@app.get("/back")
def back():
    with second:
        time.sleep(1)
        with first:
            pass

@app.get("/never")
async def never_set():
    threading.Event().wait()

@app.get("/tick")
async def tick():
    inbox.put(1e6)
"""


def together(served, *paths):
    connections = [served.request(path) for path in paths]
    return [json.loads(served.response(connection)[1]) for connection in connections]


def test_def_routes_run_side_by_side_and_a_blocked_loop_serves_nobody(serve):
    served = serve(FASTAPI)
    assert together(served, "/sleep", "/sleep", "/sleep") == [10, 10, 10]
    assert together(served, "/blocked", "/blocked") == [20, 30]
    served.wait(1000)
    assert served.json("/done") == [110, 210, 310]


def test_work_handed_to_a_thread_takes_time_on_either_side_and_more_when_slow(serve):
    served = serve(FASTAPI)
    served.json("/gaps")
    gaps = [served.json("/gaps") for _ in range(20)]
    assert all(0.0001 <= before + after <= 0.003 for before, after in gaps)
    assert {before > after for before, after in gaps} == {True, False}
    served.step(["slow", 1])
    assert min(served.json("/gaps")) >= 0.125
    served.step(["slow", 0])
    assert sum(served.json("/gaps")) <= 0.003


def test_a_lock_that_a_dependency_holds_across_threads_is_no_deadlock(serve):
    served = serve(FASTAPI)
    first = served.request("/exclusive")
    served.wait(0.1)
    assert together(served, "/exclusive") == [20]
    assert served.response(first)[1] == b"10"


@pytest.mark.parametrize(
    ("paths", "named", "by_s"),
    [
        (["/forth", "/back"], ["in forth", "in back"], 2),
        (["/tick", "/held", "/held"], ["in held_over_an_await"], 1),
        (["/never"], ["Every thread waits", "in never_set"], 2),
        (["/tick", "/never"], ["has waited 300 s", "in never_set", "in worker"], 301),
    ],
)
def test_a_deadlock_stops_the_run_with_the_stacks(serve, paths, named, by_s):
    served = serve(FASTAPI)
    with pytest.raises(UsageError, match="deadlocked") as stopped:
        together(served, *paths)
    assert all(each in str(stopped.value) for each in named)
    assert served.now <= by_s


@pytest.mark.parametrize("call", ["flock", "lockf"])
def test_a_replica_waits_for_a_file_lock_on_virtual_time(serve, call):
    source = f"""
    import fcntl, time
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    def hold(request):
        with open("lock", "w") as file:
            fcntl.{call}(file, fcntl.LOCK_EX)
            time.sleep(10)
        return JSONResponse(time.monotonic())

    app = Starlette(routes=[Route("/", hold)])
    """
    one, other = serve(source), serve(source)
    one.request("/")
    one.wait(5)
    waiting = other.request("/")
    other.wait(10)
    one.wait(6)
    assert 20 <= float(other.response(waiting)[1]) <= 20.6
