"""The server role: apps of each framework, unmodified, and apps that cannot be served."""

import subprocess
import sys

import pytest
import wsproto
from wsproto.events import AcceptConnection, CloseConnection, Request, TextMessage

from chaoslab.errors import UsageError
from guest_driver import PYTHON

DAY = 86400

FASTAPI = """
import asyncio, logging, time
from contextlib import asynccontextmanager
from fastapi import BackgroundTasks, FastAPI, Request, WebSocket, WebSocketDisconnect
from fastapi.responses import StreamingResponse
from sse_starlette import EventSourceResponse

notes = {}

@asynccontextmanager
async def lifespan(app):
    await asyncio.sleep(2)
    yield {"greeting": "hello"}

app = FastAPI(lifespan=lifespan)

async def work():
    await asyncio.sleep(60)
    notes["worked"] = time.monotonic()

async def ticks():
    try:
        while True:
            await asyncio.sleep(10)
            yield f"tick {time.monotonic()}"
    finally:
        notes["left"] = time.monotonic()

@app.post("/jobs")
async def submit(body: dict, request: Request, tasks: BackgroundTasks):
    tasks.add_task(work)
    return {**body, "greeting": request.state.greeting}

@app.get("/notes")
async def get_notes():
    return notes

@app.get("/stream")
async def stream():
    return StreamingResponse(ticks())

@app.get("/sse")
async def sse():
    return EventSourceResponse(ticks())

@app.get("/block")
async def block():
    time.sleep(30)

@app.get("/fail")
async def fail():
    logging.getLogger("uvicorn.error").info("borrowed logger")
    logging.getLogger("app").info("too quiet")
    logging.getLogger("app").warning("own logger")
    raise KeyError("no such job")

@app.websocket("/ws")
async def echo(socket: WebSocket):
    await socket.accept()
    try:
        while True:
            text = await socket.receive_text()
            await asyncio.sleep(3)
            await socket.send_text(text.upper())
    except WebSocketDisconnect as closed:
        notes["code"] = closed.code
"""

STARLETTE = """
import asyncio, time
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

async def wait(request):
    await asyncio.sleep(86400)
    return JSONResponse({"now": time.monotonic()})

app = Starlette(routes=[Route("/", wait)])
"""

QUART = """
import asyncio, time
from quart import Quart

app = Quart(__name__)

@app.get("/")
async def wait():
    await asyncio.sleep(86400)
    return {"now": time.monotonic()}
"""

DJANGO = """
import asyncio, time
from asgiref.sync import async_to_sync
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.http import JsonResponse
from django.urls import path

settings.configure(
    ROOT_URLCONF=__name__, ALLOWED_HOSTS=["localhost"], SECRET_KEY="x",
    MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
)

def wait(request):
    time.sleep(400)
    async_to_sync(asyncio.sleep)(86000)
    return JsonResponse({"now": time.monotonic()})

urlpatterns = [path("", wait)]
app = get_asgi_application()
"""

PLAIN = """
async def app(scope, receive, send):
    assert scope["type"] == "http"
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"true"})
"""


@pytest.mark.parametrize("source", [STARLETTE, QUART, DJANGO], ids=["starlette", "quart", "django"])
def test_a_day_passes_in_a_few_steps(serve, source):
    served = serve(source)
    assert served.json("/")["now"] == pytest.approx(DAY, abs=0.1)
    assert served.steps < 50
    assert served.output == ""


def test_fastapi_has_its_lifespan_background_tasks_and_keep_alive_timeout(serve):
    served = serve(FASTAPI)
    assert served.ready_at == 2
    assert served.json("/jobs", "POST", '{"a": 1}') == {"a": 1, "greeting": "hello"}
    served.wait(DAY)
    assert served.closed_at == {1: 7}
    assert served.timer is None
    head, body = served.response(served.request("/notes"))
    assert body == b'{"worked":62.0}'
    assert dict(head.headers)[b"date"] == b"Fri, 02 Jan 2026 00:00:02 GMT"


def test_streams_flow_until_the_client_leaves_and_then_nothing_polls(serve):
    served = serve(FASTAPI)
    for path, leaving in (("/stream", ["close"]), ("/sse", ["reset", "ECONNRESET"])):
        connection = served.request(path)
        served.wait(25)
        assert served.received[connection].count(b"tick") == 2
        served.step([leaving[0], connection, *leaving[1:]])
        assert served.json("/notes")["left"] == served.now
    served.wait(60)
    assert served.timer is None


def test_websocket(serve):
    served, client = serve(FASTAPI), wsproto.WSConnection(wsproto.ConnectionType.CLIENT)
    connection = served.open(client.send(Request("localhost", "/ws")))

    def exchange(event, seconds):
        if event:
            served.step(["data", connection, client.send(event).decode("latin-1")])
        served.wait(seconds)
        client.receive_data(served.received[connection])
        served.received[connection] = b""
        return list(client.events())

    assert [type(event) for event in exchange(None, 0)] == [AcceptConnection]
    assert exchange(TextMessage("é"), 2) == []
    assert exchange(None, 1) == [TextMessage("É")]
    exchange(CloseConnection(4001), 0)
    assert served.json("/notes") == {"code": 4001}


def test_a_blocking_sleep_in_an_async_route_holds_up_every_request(serve):
    served = serve(FASTAPI)
    served.request("/block")
    served.json("/notes")
    assert served.now == 32


def test_the_apps_log_and_tracebacks_are_printed_and_uvicorns_chatter_is_not(serve):
    served = serve(FASTAPI)
    assert served.response(served.request("/fail"))[0].status_code == 500
    lines = served.output.splitlines()
    assert lines[:2] == ["INFO:     borrowed logger", "own logger"]
    assert lines[2] == "ERROR:    Exception in ASGI application"
    assert lines[-1] == "KeyError: 'no such job'"


def test_a_large_body_arrives_whole(serve):
    source = """
    async def app(scope, receive, send):
        assert scope["type"] == "http"
        await send({"type": "http.response.start", "status": 200})
        more = True
        while more:
            part = await receive()
            more = part["more_body"]
            await send({**part, "type": "http.response.body"})
    """
    served, body = serve(source), bytes(range(256)) * 5000
    head = b"PUT / HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body)
    assert served.response(served.open(head + body))[1] == body


@pytest.mark.parametrize(
    ("addition", "entry"),
    [
        ("class holder: inner = staticmethod(app)", "app:holder.inner"),
        ("def create(a=1, b=2, c=3): return app", "app:create"),
        ("wrapped = lambda scope, receive, send: app(scope, receive, send)", "app:wrapped"),
    ],
)
def test_ways_to_name_an_app(serve, addition, entry):
    assert serve(PLAIN + addition, entry=entry).json("/") is True


def test_an_interpreter_with_no_packages_is_lent_the_server_and_nothing_else(serve, tmp_path):
    subprocess.run([PYTHON or sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    source = "import importlib.util; assert not importlib.util.find_spec('trio')"
    assert serve(source + PLAIN, python=tmp_path / "bin" / "python").json("/") is True


def test_a_module_may_wait_and_start_tasks_as_it_is_imported(serve):
    source = """
import asyncio, time

async def later():
    await asyncio.sleep(5)
    print("later", time.monotonic())

task = asyncio.create_task(later())
time.sleep(1)
asyncio.run(asyncio.sleep(2))
asyncio.new_event_loop().run_until_complete(asyncio.sleep(4))
"""
    served = serve(source + PLAIN)
    served.wait(10)
    assert (served.ready_at, served.output) == (7, "later 12.0\n")


def test_uvloop_gives_the_virtual_loop(serve):
    pytest.importorskip("uvloop")
    source = """
import asyncio, uvloop
uvloop.run(asyncio.sleep(100))
asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
asyncio.run(asyncio.sleep(200))
"""
    assert serve(source + PLAIN).ready_at == 300


def in_lifespan(line):
    return f"""
import asyncio, contextlib, sys
from starlette.applications import Starlette

async def leave():
    sys.exit(3)

@contextlib.asynccontextmanager
async def lifespan(app):
    {line}
    yield

app = Starlette(lifespan=lifespan)
"""


@pytest.mark.parametrize(
    ("source", "entry", "expected"),
    [
        (PLAIN, "apps:app", r"no module apps in .*code\. Did you mean app\?"),
        (PLAIN, "app.py:app", r"no module app.py in .*Did you mean app\?"),
        (PLAIN, "app:api", r"app has nothing named 'api'\. Did you mean app:app\?"),
        ("import nowhere", "app:app", r"(?s)No module named 'nowhere'.*name it as `python`"),
        ("def broken(:", "app:app", r"(?s)app.py\", line 1.*SyntaxError"),
        ("raise SystemExit(4)", "app:app", r"app called sys.exit\(4\) as it was imported"),
        ("app = 3", "app:app", r"not an ASGI app.*of type int"),
        ("def app(environ, start): ...", "app:app", "app:app is a WSGI app"),
        ("def app(): 1 / 0", "app:app", r"(?s)The factory app:app failed.*ZeroDivisionError"),
        ("def app(): ...", "app:app", "of type NoneType"),
        (in_lifespan("1 / 0"), "app:app", r"(?s)lifespan's startup.*line 10.*ZeroDivisionError"),
        (in_lifespan("await asyncio.create_task(leave())"), "app:app", r"called sys.exit\(3\)"),
        (in_lifespan("while True: await asyncio.sleep(0)"), "app:app", r"spins.*app.py:10"),
        (in_lifespan("await asyncio.open_connection('db', 1)"), "app:app", "connect to db:1"),
        ("import trio; trio.run(trio.sleep, 1)", "app:app", r"trio\.run.*asyncio only"),
        ("from gevent import monkey; monkey.patch_all()", "app:app", "gevent.monkey.patch_all"),
        ("import quart_trio; app = quart_trio.QuartTrio('a')", "app:app", "written for Trio"),
    ],
    ids=lambda value: value.strip()[-24:],
)
def test_what_cannot_be_served_stops_the_run(serve, source, entry, expected):
    with pytest.raises(UsageError, match=expected):
        serve(source, entry=entry)


def test_a_failed_import_shows_only_the_users_frames(serve):
    with pytest.raises(UsageError) as stopped:
        serve("def read():\n    return {}['URL']\n\nread()")
    frames = [line for line in str(stopped.value).splitlines() if line.startswith("  File")]
    assert [frame.split("/")[-1] for frame in frames] == [
        'app.py", line 4, in <module>',
        'app.py", line 2, in read',
    ]
