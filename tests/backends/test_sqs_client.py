"""What the SQS client asks for, and what it does and says when that is refused."""

import asyncio
import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from chaoslab.runtime.sockets import free_port
from chaoslab_server.backends import BACKENDS, sqs_client, worker
from chaoslab_server.backends.sqs_client import Delivery, SqsClient, SqsError

SECRET = "sesame"


@pytest.fixture
def settings(monkeypatch):
    """Gives this process a private run's environment, for a port. Values of None are unset."""

    def settings(port, **changes):
        launch = BACKENDS["sqs"].program.launch("127.0.0.1", port)
        given = launch.environment_from(os.environ) | {"AWS_SECRET_ACCESS_KEY": SECRET} | changes
        monkeypatch.setattr(os, "environ", {k: v for k, v in given.items() if v is not None})

    return settings


@contextmanager
def answering(answer):
    """The port of an SQS whose answers are `answer(action, document, headers)`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            said = answer(self.headers["X-Amz-Target"].partition(".")[2], asked, str(self.headers))
            self.send_response(403 if "__type" in said else 200)
            self.end_headers()
            self.wfile.write(json.dumps(said).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def refusal(code, message=""):
    return {"__type": f"com.amazonaws.sqs#{code}", "message": message}


def as_usual(asked):
    policy = json.dumps({"deadLetterTargetArn": "arn:aws:sqs:::mine-dead"})
    return {"QueueUrl": f"/1/{asked.get('QueueName')}", "Attributes": {"RedrivePolicy": policy}}


def problem():
    with pytest.raises(SqsError) as raised:
        asyncio.run(SqsClient("mine", 10, own=False)._open())
    assert SECRET not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("InvalidClientTokenId", "it refused the credentials (InvalidClientTokenId)"),
        ("SignatureDoesNotMatch", "it refused the credentials"),
        ("ExpiredToken", "it refused the credentials"),
        ("AccessDenied", "may not do sqs:GetQueueUrl on mine"),
        ("QueueDoesNotExist", "have no queue mine"),
        ("KmsDisabled", "GetQueueUrl failed with 'KmsDisabled'"),
    ],
)
def test_a_refusal_is_put_in_words_that_quote_no_secret(settings, code, words):
    with answering(lambda action, asked, headers: refusal(code, headers)) as port:
        settings(port, AWS_SESSION_TOKEN=SECRET)
        assert words in problem()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "no connection"),
        ({"AWS_DEFAULT_REGION": None}, "no region is set"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "finds no credentials"),
        ({"AWS_SECRET_ACCESS_KEY": None}, "half of the AWS credentials"),
        ({"AWS_PROFILE": SECRET}, "a profile that does not exist"),
        ({"AWS_ENDPOINT_URL_SQS": f"me:{SECRET}@127.0.0.1"}, "is not valid"),
    ],
)
def test_a_bad_setting_is_named(settings, changes, words):
    settings(free_port(), **changes)
    assert words in problem()


def test_an_endpoint_that_is_not_sqs_is_named(settings):
    with answering(lambda action, asked, headers: {}) as port:
        settings(port)
        assert "what answers is not SQS" in problem()


def test_credentials_that_are_renewed_in_their_file_are_read_again(settings, tmp_path):
    file, profile = (
        tmp_path / "credentials",
        "[default]\naws_access_key_id={}\naws_secret_access_key=s",
    )
    file.write_text(profile.format("OLD"))

    def answer(action, asked, headers):
        file.write_text(profile.format("NEW"))
        return as_usual(asked) if "Credential=NEW" in headers else refusal("ExpiredToken")

    async def main():
        client = SqsClient("mine", 10, own=False)
        with pytest.raises(SqsError, match="Renew them"):
            await client._open()
        await client._open()

    with answering(answer) as port:
        unset = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
        settings(port, AWS_SHARED_CREDENTIALS_FILE=str(file), **unset)
        asyncio.run(main())


@pytest.mark.parametrize(("timeout", "wait"), [(1, 1), (10, 5), (600, 20)])
def test_a_poll_is_too_short_to_take_a_dead_workers_messages_again(settings, timeout, wait):
    waits = []

    def answer(action, asked, headers):
        waits.append(asked.get("WaitTimeSeconds"))
        return as_usual(asked)

    with answering(answer) as port:
        settings(port)
        asyncio.run(SqsClient("mine", timeout, own=False).receive(1))
    assert waits[-1] == wait


def copy_a_dead_letter(settings, action, codes, *, own=False):
    """The requests that got through, if the first ones for that action get those codes."""
    through = []

    def answer(asked_for, asked, headers):
        if asked_for == action and "mine-dead" in str(asked) and codes:
            return refusal(codes.pop())
        through.append((asked_for, asked.get("QueueName") or asked["QueueUrl"]))
        return as_usual(asked)

    async def main():
        client = SqsClient("mine", 10, own=own)
        await client.open()
        await client.copy_to_dead_letters(Delivery("id", "receipt", "body"))

    with answering(answer) as port:
        settings(port)
        asyncio.run(main())
    return through


def test_a_dead_letters_copy_outlasts_a_passing_refusal(settings):
    through = copy_a_dead_letter(settings, "SendMessage", ["RequestThrottled"])
    assert through[-1] == ("SendMessage", "/1/mine-dead")


def test_the_labs_own_dead_letter_queue_is_made_again(settings):
    through = copy_a_dead_letter(settings, "GetQueueUrl", ["QueueDoesNotExist"], own=True)
    assert through[-2:] == [("CreateQueue", "mine-dead"), ("SendMessage", "/1/mine-dead")]


def test_a_copy_that_is_lost_is_said_with_the_queue_that_refused_it(settings, caplog, monkeypatch):
    monkeypatch.setattr(sqs_client, "_COPY_TRIES", 1)
    monkeypatch.setattr(worker, "_last_complaint", {})
    copy_a_dead_letter(settings, "SendMessage", ["AccessDenied"])
    assert "may not do sqs:SendMessage on mine-dead" in caplog.text
