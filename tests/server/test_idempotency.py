import pytest
import trio

KEY = {"Idempotency-Key": "k"}


def jobs_made(log):
    return [entry.job.id for entry in log if entry.event.id == 1]


async def test_a_new_key_or_no_key_makes_a_job(client, log, autojump_clock):
    for headers in (KEY, {"Idempotency-Key": "K"}, {}, {}):
        await client.post({}, headers)
    assert jobs_made(log) == ["job1", "job2", "job3", "job4"]


async def test_the_same_key_and_body_replay_the_response(client, log, autojump_clock):
    first = await client.post({"duration": 5}, KEY)
    assert await client.post({"duration": 5}, KEY) == first
    await trio.sleep(60)
    assert await client.post({"duration": 5}, KEY) == first
    assert jobs_made(log) == ["job1"]


async def test_spacing_key_order_and_escapes_do_not_make_another_body(client, autojump_clock):
    first = await client.request("POST", "/jobs", '{"a":{"x":1,"y":"é"},"b":2}'.encode(), KEY)
    again = await client.request("POST", "/jobs", b'{"b": 2,\n"a": {"y": "\\u00e9", "x": 1}}', KEY)
    assert (again.status, again) == (202, first)


@pytest.mark.parametrize("route", ["/jobs", "/jobs/sync"])
@pytest.mark.parametrize("other", [{"amount": 2}, {"amount": True}, {"amount": 1, "duration": 9}])
async def test_another_body_is_refused(client, log, route, other, autojump_clock):
    first = await client.post({"amount": 1}, KEY)
    assert (await client.post(other, KEY, to=route)).is_problem(422)
    assert await client.post({"amount": 1}, KEY) == first
    assert jobs_made(log) == ["job1"]


async def test_a_race_makes_one_job(client, log, autojump_clock):
    replies = []

    async def submit():
        replies.append(await client.post({}, KEY))

    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(submit)
    assert [(reply.status, reply.json) for reply in replies] == [(202, {"jobId": "job1"})] * 20
    assert jobs_made(log) == ["job1"]


async def test_a_key_lasts_24_hours_from_its_first_use(client, autojump_clock):
    await client.post({}, KEY)
    await trio.sleep(86399)
    assert (await client.post({}, KEY)).json == {"jobId": "job1"}
    await trio.sleep(1)
    assert (await client.post({"other": "body"}, KEY)).json == {"jobId": "job2"}
    assert (await client.post({"other": "body"}, KEY)).json == {"jobId": "job2"}


async def test_a_key_belongs_to_one_credential(client, autojump_clock):
    callers = [{}, {"Authorization": "Bearer ann"}, {"Authorization": "Bearer bo"}]
    ids = [(await client.post({}, KEY | caller)).json["jobId"] for caller in callers * 2]
    assert ids == ["job1", "job2", "job4"] * 2  # an owned job draws a second ID, for its token


@pytest.mark.parametrize(
    ("plain", "quoted"), [("k", '"k"'), ('a"\\b', r'"a\"\\b"'), ("k" * 255, f'"{"k" * 255}"')]
)
async def test_quotes_are_not_part_of_a_key(client, plain, quoted, autojump_clock):
    for key in (plain, quoted):
        assert (await client.post({}, {"Idempotency-Key": key})).json == {"jobId": "job1"}


@pytest.mark.parametrize("key", ["", '""', "k" * 256, f'"{"k" * 256}"'])
async def test_an_empty_or_long_key_is_refused(client, log, key, autojump_clock):
    assert (await client.post({}, {"Idempotency-Key": key})).is_problem(400)
    assert log == []


async def test_two_keys_are_refused(client, autojump_clock):
    assert (await client.post({}, {"Idempotency-Key": "a", "idempotency-key": "b"})).is_problem(400)


async def test_a_refused_request_does_not_use_up_its_key(client, autojump_clock):
    assert (await client.post({"duration": -1}, KEY)).status == 400
    assert (await client.post({"duration": 1}, KEY)).status == 202
