"""What `init` learns from one job, and that `check` takes its draft as it is."""

import pytest
import trio

from lab.features.init.drafting import URL, ScriptedApi, init, post, states
from shaped_api import IN_PROCESS, TOKEN, ShapedApi

WORK = states("queued", "running", "running", "done")
RPC = '{"jsonrpc": "2.0", "id": 7, "method": "export.start", "params": {"rows": 5}}'
SHAPES = {
    "a Location header": (
        ({}, 202, {"Location": "/q/ID"}),
        {"/q/ID": WORK, "/q/ID/sse": ("sse", WORK)},
    ),
    "links": (
        {"links": [{"rel": r, "href": f"/{r[0]}/ID"} for r in ("cancel", "self", "events")]},
        {"/s/ID": WORK, "/e/ID": ("sse", WORK)},
    ),
    "usual paths": (
        {"user_id": "u1", "data": {"taskId": "ID"}},
        {"/tasks/ID/status": WORK, "/tasks/ID/events": ("sse", WORK)},
    ),
    "a stream alone": (
        {"event_id": "ID"},
        {"/jobs/ID": ("sse", [(0, "step", "1"), (2, "step", "2"), (4, "complete", "[]")])},
    ),
    "a submit that streams": (
        ("sse", [(0, {"job_id": "ID", "status": "queued"}), *WORK[1:]]),
        {"/jobs/ID": WORK, "/jobs/ID/stream": ("sse", WORK)},
    ),
    "JSON-RPC": (
        {"jsonrpc": "2.0", "id": 7, "result": {"jobId": "ID"}},
        {'export.status {"jobId": "ID"}': [(t, {"jsonrpc": "2.0", "result": s}) for t, s in WORK]},
    ),
}


def followed(routes, accept=None, *options):
    return init("--curl", post(), *options, api=ScriptedApi(accept or {"id": "ID"}, routes))


@pytest.mark.parametrize("shape", SHAPES)
def test_a_sound_api_passes_with_its_draft_unedited(shape):
    api = ScriptedApi(*SHAPES[shape])
    drafted = init("--curl", post("/rpc", RPC) if shape == "JSON-RPC" else post(), api=api)
    assert len(api.jobs) == 1
    assert drafted.said.startswith("Making one real job")
    assert "TODO" not in drafted.said
    assert not [each for each in api.asked if "/c/" in each.url]
    assert ("events" in drafted.file) == ("sse" in str(SHAPES[shape]))
    checked = drafted.check(ScriptedApi(*SHAPES[shape]))
    assert checked.status == 0, checked


@pytest.mark.parametrize(
    ("path", "succeeded", "status"),
    [
        ("/analyses", "Succeeded", 0),
        ("/renders", "303", 0),
        ("/v1/videos:annotate", "succeeded", 0),
        ("/responses", "completed", 0),
        ("/imports", "finished", 0),
        ("/tasks", "SUCCESS", 1),  # it has no keys
    ],
)
def test_the_example_shapes_get_their_verdicts(path, succeeded, status):
    drafted = init("--curl", post(path), api=ShapedApi())
    assert drafted["status"]["succeeded"] == [succeeded]
    assert drafted.check(ShapedApi()).status == status


def test_a_header_is_not_relied_on_where_the_body_has_the_id():
    def status(location):
        return followed({"/q/ID": WORK}, ({"id": "ID"}, 202, {"Location": location}))["status"]

    assert status("/q/ID")["path"] == "/q/{job_id}"
    assert status("/q/ID?signature=ID")["url"] == "header:Location"


def test_a_link_to_another_origin_is_named_and_not_followed():
    command = f"{post('/predictions')} -H 'Authorization: Bearer {TOKEN}'"
    drafted = init("--curl", command, api=ShapedApi())
    assert drafted["status"]["url"] == "urls.get"
    assert not drafted.file.keys() & {"origins", "events", "start"}
    assert (
        f"`urls.stream` was not followed: the answer points to {IN_PROCESS['STREAM_URL']}"
        in drafted.said
    )


def test_a_remote_api_gets_a_job_only_with_leave():
    api, command = ScriptedApi({"id": "ID"}, {"/jobs/ID": WORK}), post().replace(URL, "api.invalid")
    assert "with --allow-remote" in init("--curl", command, api=api).said
    assert not api.asked
    assert init("--curl", command, "--allow-remote", api=api)["status"]["succeeded"] == ["done"]


def with_progress(*steps):
    return [(at, {"status": state, "progress": share}) for at, state, share in steps]


@pytest.mark.parametrize(
    ("answers", "state", "succeeded"),
    [
        (states("ready", "running", "done", every=15), "status", "done"),
        (states("queued", "ready", "running", "done", every=8), "status", "done"),
        (states("queued", "upload_complete", "completed", every=15), "status", "completed"),
        (states("queued", "baked"), "status", "TODO"),
        (states("ok"), "status", "TODO"),
        (with_progress((0, "new", 0), (1, "ready", 0), (60, "baked", 100)), "status", "baked"),
        ([(t, {"status": "success", "data": s}) for t, s in WORK], "data.status", "done"),
        (
            [(t, {"upload": s, "state": "running"}) for t, s in WORK]
            + [(40, {"state": "finished"})],
            "state",
            "finished",
        ),
        (
            [(0, {"steps": [{"status": "done"}], "phase": "active"}), (30, {"phase": "Succeeded"})],
            "phase",
            "Succeeded",
        ),
        (
            [*WORK[:2], (4, {"status": "completed", "conclusion": "success"})],
            "conclusion || status",
            "success",
        ),
    ],
)
def test_only_the_state_that_a_job_ends_in_is_success(answers, state, succeeded):
    status = followed({"/jobs/ID": answers})["status"]
    assert (status["state"], status["succeeded"]) == (state, [succeeded])


@pytest.mark.parametrize("last", ["rendering", "failed", "ready", "baked"])
def test_a_job_that_did_not_succeed_in_time_teaches_no_success(last):
    drafted = followed({"/jobs/ID": states("queued", last)}, None, "--wait", "5s")
    assert last not in drafted["status"]["succeeded"]
    assert (last in drafted["status"]["failed"]) == (last == "failed")
    assert "[status] succeeded" in drafted.said


def test_a_stream_that_never_tells_the_end_is_not_excused():
    routes = {"/jobs/ID": WORK, "/jobs/ID/events": ("sse", WORK[:3])}
    drafted = followed(routes)
    assert drafted["events"].keys() == {"path", "state"}
    assert drafted.check(ScriptedApi({"id": "ID"}, routes)).status != 0


def test_a_stream_that_a_time_limit_closes_does_not_make_a_stage_the_end():
    class Capped(ScriptedApi):
        def _say(self, script, job):
            if script == "capped":
                now = trio.current_time() - self.jobs[job]
                script = "sse", [(now, {"status": "new"}), (now + 3, {"status": "cut"})]
            return super()._say(script, job)

    routes = {"/jobs/ID": states("new", "cut"), "/jobs/ID/events": "capped"}
    assert init("--curl", post(), api=Capped({"id": "ID"}, routes))["status"]["succeeded"] == [
        "TODO"
    ]
    routes["/jobs/ID/events"] = "sse", states("new", "cut")
    assert followed(routes)["status"]["succeeded"] == ["cut"]


@pytest.mark.parametrize(
    ("stream", "keys"),
    [
        (("sse", [(0, {"id": 1}), (1, {"id": 2}), (2, "[DONE]")]), {"succeeded": ["[DONE]"]}),
        (("sse", [(0, "meta", {"id": 1}), (1, "updates", {"id": 2})]), {"ends_by_closing": True}),
        (
            ("lines", states(False, False, True, key="done")),
            {"format": "json-lines", "succeeded": ["succeeded"]},
        ),
    ],
)
def test_a_submit_that_streams_and_names_no_job(stream, keys):
    drafted = followed({}, stream)
    assert drafted["submit"]["stream"]
    assert "job_id" not in drafted["submit"]
    assert keys.items() <= drafted["events"].items()


@pytest.mark.parametrize(
    ("accept", "routes", "job_id"),
    [
        ({"id": "queue-1", "ticket": "ID"}, {"/jobs/ID": WORK}, "ticket"),
        ({"account": {"id": "a1"}, "user_id": "u1", "model_id": "m1"}, {}, "TODO"),
        (
            ({"id": "a1"}, 202, {"Location": "/a/a1/jobs/ID"}),
            {"/a/a1/jobs/ID": WORK, "/a/a1/jobs/ID/events": ("sse", WORK)},
            None,
        ),
        ({"status_url": "/v1/status"}, {"/v1/status": {"status": "done"}}, "TODO"),
        (({}, 202, {"X-Job-Id": "ID"}), {"/jobs/ID": WORK}, "header:x-job-id"),
    ],
)
def test_what_jobs_share_is_not_taken_for_the_id(accept, routes, job_id):
    assert followed(routes, accept)["submit"].get("job_id") == job_id


def test_a_value_that_comes_back_as_the_id_is_made_new_for_each_job():
    api = ScriptedApi({"id": "nightly"})
    drafted = init("--curl", post(body='{"slug": "nightly", "rows": 5}'), api=api)
    assert drafted["submit"]["body"] == {"slug": "{operation}", "rows": 5}


def test_routes_are_found_late_or_in_the_apis_own_document():
    late = followed({"/jobs/ID": [(0, ({}, 404)), *WORK[1:]]})
    paths = {"/jobs": {"post": {}}, "/odd/place/{job_id}": {"get": {}}}
    routes = {"/openapi.json": {"openapi": "3.1.0", "paths": paths}, "/odd/place/ID": WORK}
    assert late["status"]["succeeded"] == ["done"]
    assert followed(routes)["status"]["path"] == "/odd/place/{job_id}"
    assert "TODO: [status] path" in followed({}).said
