"""A target with several replicas, which the gateway takes in turn."""

import pytest

from chaoslab.config.errors import ConfigError
from chaoslab.systems.target.network import Balancer
from chaoslab.target_file.load import parse_target, remote_origins
from chaoslab_clients.http.events import Headers, RequestHead

ROUTES = """
[submit]
path = "/jobs"
job_id = "id"
[status]
path = "/jobs/{job_id}"
state = "state"
succeeded = "done"
"""
TWO = 'base_url = ["http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1/"]'


def target(top):
    return parse_target(top + ROUTES, "api.toml", {"PASSWORD": "hunter2-hunter2"})


def test_replicas_stand_behind_the_first_ones_name():
    found = target(TWO)
    assert (found.origin, found.prefix) == ("http://127.0.0.1:1", "/v1")
    assert found.origins == (found.origin,)
    assert found.on_replica(3).replicas == ("http://127.0.0.1:2",)


def test_a_remote_replica_needs_permission_too():
    found = target('base_url = ["http://127.0.0.1:1", "https://b.example"]')
    assert remote_origins(found) == ["https://b.example"]


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("base_url = []", "it needs `base_url`"),
        ('base_url = ["http://127.0.0.1:1/a", "http://127.0.0.1:2/b"]', "the same path"),
        ('base_url = ["http://127.0.0.1:1", "http://127.0.0.1:1/"]', "one replica twice"),
        (f'{TWO}\nstart = "uvicorn app:api"', "expected a list of words"),
        (f"{TWO}\nstart = []", "expected a list of words"),
        ('base_url = "https://a.example"\nstart = ["serve"]', "must be on loopback"),
    ],
)
def test_a_deployment_that_cannot_be_meant_is_refused(top, message):
    with pytest.raises(ConfigError, match=message):
        target(top)


def test_secrets_in_a_command_are_hidden():
    words = '"--port", 80, "--token", "abcd-efgh", "redis://me:s3cret-word@db", "${PASSWORD}"'
    found = target(f'{TWO}\nstart = ["serve", {words}]')
    shown = found.redact(" ".join(found.start[0]))
    assert shown.startswith("serve --port 80 --token [")
    assert not any(secret in shown for secret in ("abcd-efgh", "s3cret-word", "hunter2"))


def test_a_repeat_and_a_subscriber_never_go_where_the_submit_went():
    balancer = Balancer(target(TWO))

    def turn(method, path):
        request = RequestHead(1, method, path, Headers([]))
        return [balancer.replica_for(device, request) % 2 for device in (0, 1)]

    assert turn("POST", "/jobs") == [0, 1]
    assert turn("GET", "/jobs/7/events") == [1, 0]
    assert turn("POST", "/jobs?again") == [1, 0]
    assert balancer.reuse_within < 0
