"""What is SQS's own, on ElasticMQ: visibility, the dead-letter queue, and keeping off AWS."""

import json
import re
import socket
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import psutil
import pytest
import trio
from botocore.config import Config
from tools.backends.__main__ import version_of
from tools.backends.stack import stack_of, until

from backend_needs import OUTSIDE, needs_backend
from backends.driving import attempts, begun, end, submit
from backends.side_by_side import side_by_side
from chaoslab_server.backends import BACKENDS
from chaoslab_server.backends.sqs_client import MAX_RECEIVES
from lab_runs import chaoslab_process, needs_toxiproxy

pytestmark = [pytest.mark.programs, pytest.mark.wall_clock]

SQS = [each for each in OUTSIDE if each.values == ("sqs",)]
POM = Path(__file__).parents[2] / "tools/elasticmq/pom.xml"
BRIEF = ("--worker-timeout", "1")


class Operator:
    """Looks at a stack's ElasticMQ from outside."""

    def __init__(self, stack):
        url = stack.private.launch.environment["AWS_ENDPOINT_URL_SQS"]
        session = boto3.Session("id", "key", region_name="elasticmq")
        self.sqs = session.client("sqs", endpoint_url=url, config=Config(proxies={}))

    def url(self, dead=False):
        [url] = (u for u in self.sqs.list_queues()["QueueUrls"] if u.endswith("-dead") == dead)
        return url

    def attributes(self, dead=False):
        asked = {"QueueUrl": self.url(dead), "AttributeNames": ["All"]}
        return self.sqs.get_queue_attributes(**asked)["Attributes"]

    def counts(self, dead=False):
        """How many messages are waiting, and how many are in flight."""
        found = self.attributes(dead)
        return tuple(int(found[f"ApproximateNumberOfMessages{s}"]) for s in ("", "NotVisible"))


def listens(stack):
    url = urlsplit(stack.private.launch.environment["AWS_ENDPOINT_URL_SQS"])
    with socket.socket() as trial:
        return trial.connect_ex((url.hostname, url.port)) == 0


@side_by_side(SQS)
async def test_a_long_job_stays_invisible_and_offers_add_no_messages(backend, folder):
    async with stack_of(backend, folder, "--concurrency", "1", "--worker-timeout", "3") as stack:
        long = await submit(stack, duration=20)
        await begun(stack, long, "work")
        waiting = [await submit(stack, duration=0) for _ in range(3)]
        await trio.sleep(16.5)  # the relay has offered them all again by now
        assert Operator(stack).counts() == (3, 1)
        assert {await end(stack, job) for job in (long, *waiting)} == {"completed"}
    assert [attempts(stack, job) for job in (long, *waiting)] == [["work"]] * 4


@side_by_side(SQS)
async def test_dead_letters_and_strangers_end_in_the_dead_letter_queue(backend, folder):
    async with stack_of(backend, folder, "--attempts", "1", *BRIEF) as stack:
        operator = Operator(stack)
        policy = json.loads(operator.attributes()["RedrivePolicy"])
        assert int(policy["maxReceiveCount"]) == MAX_RECEIVES
        operator.sqs.send_message(QueueUrl=operator.url(), MessageBody="not a job")
        poison = await submit(stack, duration=0, poison="crash")
        declined = await submit(stack, duration=0, fail=True)
        assert [await end(stack, job) for job in (poison, declined)] == ["failed"] * 2
        await until(lambda: (operator.counts(), operator.counts(dead=True)) == ((0, 0), (2, 0)))
        dead = operator.sqs.receive_message(QueueUrl=operator.url(True), MaxNumberOfMessages=9)
        stranger, letter = sorted(each["Body"] for each in dead["Messages"])
        assert (stranger, json.loads(letter)["job"]) == ("not a job", poison)

        # An operator's redrive of an ended job runs nothing.
        operator.sqs.send_message(QueueUrl=operator.url(), MessageBody=letter)
        await until(lambda: operator.counts() == (0, 0))
        assert attempts(stack, poison) == ["(work)"]


@side_by_side(SQS)
async def test_a_named_queue_that_is_missing_is_said_once_and_loses_no_job(backend, folder):
    async with stack_of(backend, folder, "--sqs-queue", "mine", started=False) as stack:
        await stack.start_backend()
        await until(lambda: listens(stack))
        await stack.start_server()
        job = await submit(stack, duration=0)
        await until(lambda: "have no queue mine. Make it" in stack.said)
        await trio.sleep(1.5)
        assert stack.said.count("worker:") == 1
        assert (await stack.ask(f"/jobs/{job}"))["status"] == "queued"
        assert not Operator(stack).sqs.list_queues().get("QueueUrls")
        Operator(stack).sqs.create_queue(QueueName="mine")
        assert await end(stack, job) == "completed"
        assert "mine has no redrive policy" in stack.said


@side_by_side(SQS)
async def test_elasticmq_listens_on_loopback_alone(backend, folder):
    async with stack_of(backend, folder) as stack:
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.cwd() == str(stack.backend_folder):
                    found += [c.laddr for c in process.net_connections() if c.status == "LISTEN"]
    assert [address.ip.removeprefix("::ffff:") for address in found] == ["127.0.0.1"]


def test_the_version_that_results_name_is_the_one_installed():
    pinned = re.findall(r"<version>(.*)<", POM.read_text())[-1]
    assert version_of(BACKENDS[needs_backend("sqs")].program) == pinned


@pytest.fixture(scope="module")
def outlasted(tmp_path_factory):
    """The built-in scenario, cut down, with every AWS setting leading to a decoy."""
    needs_backend("sqs")
    needs_toxiproxy()
    folder = tmp_path_factory.mktemp("outlasted")
    text = files("chaoslab_scenarios").joinpath("visibility-timeout.toml").read_text()
    for old, new in {
        '"60s"': '"16s"',
        '"0s..5s"': '"0s..1s"',
        '"25s"': '"7s"',
        '"10s"': '"3s"',
    }.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    (folder / "short.toml").write_text(text)
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        url = f"http://127.0.0.1:{decoy.getsockname()[1]}"
        profile = f"[profile work]\nendpoint_url = {url}\ncredential_process = touch {folder}/asked"
        (folder / "config").write_text(profile)
        leading = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_SQS", "AWS_CONTAINER_CREDENTIALS_FULL_URI")
        settings = dict.fromkeys((*leading, "AWS_EC2_METADATA_SERVICE_ENDPOINT"), url) | {
            **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), url),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), ""),
            "AWS_PROFILE": "work",
            "AWS_CONFIG_FILE": str(folder / "config"),
            "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true",
        }
        options = ("--engine", "live", "--devices", 4, "--out", "out", "--no-report")
        done = chaoslab_process("run", "short.toml", *options, cwd=folder, **settings)
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()
    assert done.returncode == 0 or "fell behind its clock" in " ".join(done.stdout.split()), done
    return folder


def test_only_a_worker_that_does_not_extend_repeats_its_jobs(outlasted):
    runs = json.loads((outlasted / "out" / "results.json").read_text())["runs"]
    *remedies, control = (run["metrics"] for run in runs)
    assert [(each["shown"], each["steps_repeated"]) for each in remedies] == [(4, 0)] * 2
    assert (control["shown"], control["steps_repeated"] >= 4) == (4, True)


def test_a_private_run_uses_none_of_the_users_aws_settings(outlasted):
    assert not (outlasted / "asked").exists()
