"""Cache headers by RFC 9111, and CORS headers by the Fetch standard."""

from email.utils import formatdate

import pytest

from chaoslab.features.check.probes.cors import WebPage
from chaoslab.features.check.probes.status import longest_lifetime
from chaoslab_clients.http.messages import Request, Response
from lab.features.check.checking import SHORT, check_varied

NOW, PAGE = 1_000_000, "https://shop.example"


def date(offset):
    return formatdate(NOW + offset, usegmt=True)


@pytest.mark.parametrize(
    ("control", "others", "seconds"),
    [
        ("", {}, None),
        ("", {"etag": '"1"'}, None),
        ("public", {}, None),
        ("max-age=60", {}, 60),
        ('Private, MAX-AGE="60"', {}, 60),
        ("max-age=60, must-revalidate", {}, 60),
        ("max-age=60, no-cache", {}, None),
        ('max-age=60, no-cache="set-cookie, no-store"', {}, 60),
        ("max-age=60, no-store", {}, None),
        ("max-age=0", {"expires": date(60)}, None),
        ("max-age=0, s-maxage=60", {}, 60),
        ("private, s-maxage=60", {}, None),
        ("max-age=soon", {"expires": date(60)}, None),
        ("max-age=" + "9" * 5000, {}, 2**31),
        ("max-age=60", {"vary": "accept, *"}, None),
        ("max-age=0, stale-while-revalidate=600", {}, 2),
        ("no-store", {"cdn-cache-control": "max-age=60"}, 60),
        ("", {"expires": date(60)}, 60),
        ("", {"expires": "0", "last-modified": date(-600)}, None),
        ("", {"last-modified": date(-600)}, 60),
    ],
    ids=lambda value: str(value)[:40],
)
def test_how_long_a_cache_may_keep_an_answer(control, others, seconds):
    headers = {"cache-control": control, "date": date(0), **others}
    reuse = longest_lifetime(Response(Request("GET", "http://api", "/"), 200, headers))
    assert (reuse and reuse.seconds) == seconds


def test_no_cache_guesses_for_a_202_and_no_cdn_keeps_what_needed_credentials():
    request = Request("GET", "http://api", "/", credentials={"Authorization": "x"})
    assert not longest_lifetime(Response(request, 202, {"last-modified": date(0)}))
    assert not longest_lifetime(Response(request, 200, {"cdn-cache-control": "max-age=60"}))
    assert longest_lifetime(Response(request, 200, {"cache-control": "s-maxage=60"}))


@pytest.mark.parametrize(
    ("running", "ended", "verdict"),
    [
        ("max-age=600\npublic", "no-store", "fail"),
        ("no-store\nmax-age=600", "no-store", "pass"),
        ("max-age=1", "no-store", "warn"),
        ("no-store", "max-age=600", "pass"),
    ],
)
def test_only_a_running_jobs_status_must_not_be_kept(running, ended, verdict):
    def headers(handler):
        return {"Cache-Control": ended if handler.task and handler.task.ended else running}

    result = check_varied(headers=headers)
    assert result["status-cache"].verdict == verdict
    assert result.status == int(verdict == "fail")


@pytest.mark.parametrize(
    ("validators", "verdict"),
    [
        (lambda task: {"ETag": f'"{task.stage}"'}, "pass"),
        (lambda task: {"ETag": '"1"', "Cache-Control": "no-store"}, "pass"),
        (lambda task: {"ETag": '"1"'}, "fail"),
        (lambda task: {"Last-Modified": date(5 * task.ended)}, "pass"),
        (lambda task: {"Last-Modified": date(-5)}, "fail"),
        (lambda task: {"Last-Modified": date(0)}, "warn"),
    ],
)
def test_a_running_status_that_was_kept_is_replaced_after_the_end(validators, verdict):
    def intercept(handler):
        if not (handler.asks("GET /v2/tasks/") and (task := handler.task)):
            return False
        headers = {"Cache-Control": "no-cache", "Date": date(0)} | validators(task)
        asked = handler.headers.get("if-none-match") or handler.headers.get("if-modified-since")
        if asked == headers.get("ETag", headers.get("Last-Modified")):
            return handler.answer(304, b"", **headers)
        return handler.answer(200, {"stage": task.stage}, **headers)

    result = check_varied(intercept=intercept)
    assert result.unusual == SHORT | ({} if verdict == "pass" else {"status-cache": verdict})


def test_a_preflight_names_only_the_headers_that_need_leave():
    sent = {"Accept": "text/event-stream", "User-Agent": "x", "Content-Type": "application/json"}
    request = Request("POST", "http://api", "/", sent, b"{}", {"Cookie": "a=1", "X-Team": "blue"})
    preflight = WebPage(PAGE, request).preflight()
    assert preflight.headers["Access-Control-Request-Headers"] == "content-type,x-team"
    assert (preflight.credentials, preflight.body) == ({}, b"")
    form = {"Content-Type": "application/x-www-form-urlencoded; charset=utf-8"}
    assert not WebPage(PAGE, Request("POST", "http://api", "/", form)).needs_preflight


NEEDED = "Content-Type, Idempotency-Key, Last-Event-ID"
BEARER = {"[submit]": '[headers]\nAuthorization = "Bearer 12345"\n[submit]'}
COOKIE = {"[submit]": '[headers]\nCookie = "session=12345"\n[submit]'}
NAMED = {"[submit]": f'[headers]\nOrigin = "{PAGE}"\n[submit]'}
LOCATION = {'path = "/v2/tasks/{job_id}"': 'url = "header:Location"'}
PUT = {"[submit]": '[submit]\nmethod = "PUT"'}
IN_QUERY = {'feeds/{job_id}"': 'feeds/{job_id}?from={cursor}"'}


def cors(edits=None, origin="*", allows=NEEDED, but_for="never", **others):
    """As middleware does it: only for a request with an Origin."""

    def headers(handler):
        if "origin" not in handler.headers or handler.asks(but_for):
            return {}
        said = {"Allow-Origin": origin(handler.headers["origin"]) if callable(origin) else origin}
        said |= {"Allow-Headers": allows} | {k.replace("_", "-"): v for k, v in others.items()}
        return {f"Access-Control-{name}": value for name, value in said.items()}

    return {"edits": edits, "headers": headers}


def only_the_shop(origin):
    return origin if origin == PAGE else None


def needs_credentials(handler):
    return handler.command == "OPTIONS" and handler.answer(401)


CORS = {
    "all that is needed": (cors(), "pass", "can send and read"),
    "on several lines": (cors(allows=NEEDED.replace(", ", "\n")), "pass", "can send"),
    "a wildcard": (cors(allows="*"), "pass", "can send"),
    "one fixed origin": (cors(origin=PAGE), "pass", "can send"),
    "a list of origins": (cors(origin=only_the_shop), "warn", "not to a made-up origin"),
    "one that it only hints at": ({"headers": lambda _: {"Vary": "Origin"}}, "warn", "made-up"),
    "the file's own origin": (cors(NAMED, only_the_shop), "pass", "can send"),
    "another than the file's": (cors(NAMED, "https://other.example"), "fail", "Allow-Origin"),
    "no resuming": (cors(allows="content-type,idempotency-key"), "fail", "lacks Last-Event-ID"),
    "resuming in the query": (cors(IN_QUERY, allows="content-type,idempotency-key"), "pass", ""),
    "no key": (cors(allows="content-type,last-event-id"), "fail", "lacks Idempotency-Key"),
    "a wildcard for Authorization": (cors(BEARER, allows="*"), "fail", "* does not cover"),
    "and its name too": (cors(BEARER, allows="*, Authorization"), "pass", "can send"),
    "a cookie, for any origin": (cors(COOKIE, Allow_Credentials="true"), "fail", "Allow-Origin"),
    "a cookie, not allowed": (cors(COOKIE, str), "fail", "Allow-Credentials"),
    "a cookie, allowed": (cors(COOKIE, str, Allow_Credentials="true"), "pass", "can send"),
    "PUT, not allowed": (cors(PUT, Allow_Methods="GET, POST"), "fail", "lacks PUT"),
    "PUT, allowed": (cors(PUT, Allow_Methods="GET, PUT"), "pass", "can send"),
    "a hidden Location": (cors(LOCATION), "fail", "Expose-Headers lacks Location"),
    "an exposed Location": (cors(LOCATION, Expose_Headers="location"), "pass", "can send"),
    "a stream that is left out": (cors(but_for="GET /v2/feeds"), "fail", "cannot read a stream"),
    "a preflight behind the login": (cors() | {"intercept": needs_credentials}, "fail", "gets 401"),
    "OPTIONS gets no answer": (
        {"intercept": lambda h: h.asks("OPTIONS")},
        "pass",
        "no CORS headers",
    ),
    "no CORS at all": ({"intercept": needs_credentials}, "pass", "no CORS headers"),
}


@pytest.mark.parametrize("name", CORS)
def test_what_a_page_on_another_origin_can_do(name):
    habits, verdict, words = CORS[name]
    result = check_varied(seconds=1, steps=3, **habits)
    assert result.unusual == SHORT | ({} if verdict == "pass" else {"cors": verdict}), result
    assert words in result["cors"].summary
