"""No way of telling the time, or of waiting, may reach the real clock."""

import pytest

from chaoslab.errors import UsageError
from chaoslab.guests.process import EPOCH

DAY = 86400
UTC = "import os, time; os.environ['TZ'] = 'UTC'; time.tzset()\n"


def test_every_wall_clock_shows_the_next_day(evaluate):
    source = """
import calendar, email.utils, logging, uuid, warnings
from datetime import UTC, date, datetime
warnings.simplefilter("ignore")

class Kept:
    now, convert = time.time, time.gmtime

class Subclass(datetime): ...

parse = lambda text: calendar.timegm(time.strptime(text))
time.sleep(86400)
assert type(Subclass.now()) is Subclass and datetime.now.__qualname__ == "datetime.now"
result = [
    time.time(), Kept().now(), time.time_ns() / 1e9,
    time.clock_gettime(time.CLOCK_REALTIME), time.clock_gettime_ns(time.CLOCK_REALTIME) / 1e9,
    calendar.timegm(Kept().convert()), time.mktime(time.localtime(None)),
    parse(time.ctime()), parse(time.asctime()), parse(time.strftime("%c")),
    datetime.now().timestamp(), datetime.now(tz=UTC).timestamp(), datetime.utcnow().timestamp(),
    datetime.today().timestamp(), time.mktime(date.today().timetuple()),
    logging.makeLogRecord({}).created,
    email.utils.parsedate_to_datetime(email.utils.formatdate()).timestamp(),
    (uuid.uuid1().time - 0x01B21DD213814000) / 1e7,
    uuid.uuid7().time / 1e3 if hasattr(uuid, "uuid7") else time.time(),
]
"""
    assert evaluate(UTC + source) == pytest.approx([EPOCH + DAY] * 19, abs=0.001, rel=0)


def test_every_monotonic_clock_shows_the_next_day(evaluate):
    source = """
    import os, time, timeit
    time.sleep(86400)
    result = [
        time.monotonic(), time.monotonic_ns() / 1e9, time.perf_counter(), timeit.default_timer(),
        time.perf_counter_ns() / 1e9, time.clock_gettime(time.CLOCK_MONOTONIC), os.times().elapsed,
    ]
    """
    assert evaluate(source) == pytest.approx([DAY] * 7, abs=0.001)


def test_reads_at_one_instant_differ_as_they_do_in_life(evaluate):
    source = """
    import datetime, time
    clocks = time.time, time.time_ns, time.perf_counter, datetime.datetime.now
    result = [clock() < clock() < clock() for clock in clocks]
    last = max(time.time() for _ in range(500))
    time.sleep(0.0001)
    result.append(last < time.time())
    """
    assert evaluate(source) == [True] * 5


def test_every_timeout_takes_virtual_time(evaluate):
    source = """
    import multiprocessing, os, sched, select, selectors, threading, time
    reading, writing = os.pipe()

    def select_with(kind):
        selector = kind()
        selector.register(reading, selectors.EVENT_READ)
        assert selector.select(600) == []

    def schedule():
        scheduler = sched.scheduler()
        scheduler.enter(600, 1, int)
        scheduler.run()

    def be_woken():
        threading.Timer(600, os.write, (writing, b".")).start()
        assert select.select([reading], [], []) == ([reading], [], [])

    result = []
    for wait in (
        lambda: select.select([], [], [], 600),
        lambda: select_with(selectors.SelectSelector),
        lambda: select_with(selectors.PollSelector),
        lambda: select_with(selectors.DefaultSelector),
        lambda: multiprocessing.get_context("fork").Event().wait(600),
        schedule,
        be_woken,
    ):
        before = time.monotonic()
        wait()
        result.append(time.monotonic() - before)
    """
    assert evaluate(source) == pytest.approx([600] * 7, abs=1.1)


def test_pydantic_keeps_its_classes_and_asks_the_virtual_clock(evaluate):
    source = """
    import time
    from datetime import UTC, datetime, timedelta
    from pydantic import FutureDate, FutureDatetime, PastDatetime, TypeAdapter, ValidationError

    def problem(kind, value):
        try:
            TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            return error.errors()[0]["type"]

    soon = datetime.now(UTC) + timedelta(days=1)
    cases = (FutureDatetime, soon), (PastDatetime, soon), (FutureDate, soon.date())
    result = [problem(*case) for case in cases]
    time.sleep(2 * 86400)
    result += [problem(*case) for case in cases]
    """
    assert evaluate(source) == [None, "datetime_past", None, "datetime_future", None, "date_future"]


def test_clocks_serve_as_the_defaults_of_models(evaluate):
    source = """
    import datetime, time, uuid
    import pydantic, sqlalchemy

    clocks = time.time, datetime.datetime.now, datetime.date.today, uuid.uuid4
    field = lambda clock: pydantic.Field(default_factory=clock)
    result = [
        [type(pydantic.create_model("M", at=(object, field(clock)))().at).__name__,
         type(sqlalchemy.Column(default=clock).default.arg(None)).__name__]
        for clock in clocks
    ]
    """
    assert evaluate(source) == [[name] * 2 for name in ("float", "datetime", "date", "UUID")]


def test_files_age_on_virtual_time_and_across_a_restart(evaluate):
    source = """
    import os, pathlib, time
    key = pathlib.Path("key")
    key.write_text("1")
    age = lambda path: round(time.time() - os.path.getmtime(path))
    result = [age(key)]
    os.mkdir("lock")
    with open("log", "w", buffering=1) as log:
        time.sleep(100)
        pathlib.Path("draft").touch()
        os.replace("draft", "lock/final")
        time.sleep(100)
        log.write("a line\\n")
        time.sleep(100)
    result += [age(path) for path in ("key", "lock", "lock/final", "log")]
    result.append(round(time.time() - next(os.scandir("lock")).stat().st_ctime))
    """
    assert evaluate(source) == [0, 300, 200, 200, 100, 200]
    assert evaluate("import os; result = os.stat('log').st_mtime_ns") == (EPOCH + 200) * 10**9


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import signal; signal.alarm(0); signal.setitimer(0, 5)", "signal.setitimer"),
        ("import signal; signal.alarm(5)", "signal.alarm"),
        ("import pathlib; pathlib.Path('/proc/uptime').read_text()", "/proc/uptime"),
        (
            "open('cachebox.py', 'w').close(); __import__('sys').path += '.'; import cachebox",
            "cachetools",
        ),
        (
            "import ctypes, os; ctypes.CDLL(None).creat(b'key', 0o600); os.path.getmtime('key')",
            "st_mtime of a file that was written by compiled code",
        ),
    ],
)
def test_real_time_that_cannot_be_replaced_stops_the_run(serve, source, expected):
    with pytest.raises(UsageError, match=expected):
        serve(source)
