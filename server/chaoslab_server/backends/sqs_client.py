"""One SQS queue and its dead-letter queue, through the AWS SDK and with its settings.

The limits here are those of Amazon SQS's API reference.
"""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import boto3
from botocore import exceptions as sdk
from botocore.config import Config

from chaoslab_server.backends.worker import complain, until_it_works

logger = logging.getLogger(__name__)
# Its warnings can quote what a credential helper has printed.
logging.getLogger("botocore").setLevel(logging.CRITICAL)

BATCH = 10  # the most messages in one request
LONG_POLL_SECONDS = 20  # the longest
MAX_RECEIVES = 5  # of a message that nobody deletes, before the dead-letter queue gets it
_RETENTION = {"MessageRetentionPeriod": str(14 * 86400)}  # the longest
_THREADS = 16
_COPY_TRIES = 5  # a second apart. The job's end waits for them.
_REREAD_SECONDS = 5  # between readings of credentials that are refused

_NO_QUEUE = ("QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue")
_NO_PERMISSION = ("AccessDenied", "AccessDeniedException")
_BAD_CREDENTIALS = (
    *("InvalidClientTokenId", "UnrecognizedClientException", "InvalidSecurity"),
    *("SignatureDoesNotMatch", "InvalidSignatureException"),
    *("ExpiredToken", "ExpiredTokenException"),
)
_SETTING_PROBLEMS: dict[type[Exception], str] = {
    sdk.NoRegionError: "no region is set. Set AWS_DEFAULT_REGION, and start again.",
    sdk.NoCredentialsError: "the AWS SDK finds no credentials. Set AWS_PROFILE, or "
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and start again.",
    sdk.PartialCredentialsError: "half of the AWS credentials is missing.",
    sdk.ProfileNotFound: "AWS_PROFILE names a profile that does not exist.",
    sdk.SSLError: "its certificate was refused. AWS_CA_BUNDLE can name your own authority.",
    sdk.ConnectionError: "no connection. Check the network, the region and AWS_ENDPOINT_URL_SQS.",
    sdk.HTTPClientError: "the connection broke, or no answer came.",
    ValueError: "the region or AWS_ENDPOINT_URL_SQS is not valid. A URL begins with http or https.",
}


class SqsError(Exception):
    """Why a call failed, in our own words. The SDK's and the service's can quote a secret."""

    def __init__(self, text: str, code: str = "") -> None:
        super().__init__(text)
        self.code = code


@dataclass
class Delivery:
    """A message in flight. Only the newest receipt of a message is sure to work."""

    id: str
    receipt: str
    body: str


class SqsClient:
    """A queue. If it is the lab's `own`, it is made whenever it is missing, and `on_made` told."""

    def __init__(self, name: str, visibility: int, *, own: bool) -> None:
        self.on_made: Callable[[], None] = lambda: None
        self._name, self._visibility, self._own = name, visibility, own
        self._threads = ThreadPoolExecutor(_THREADS)
        self._sdk: Any = None
        self._sdk_dropped_at = 0.0
        self._url = self._dead_letter_queue = ""
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        await until_it_works("reach SQS", self._open)

    async def send(self, body: str, delay: int = 0) -> None:
        await self._insist("send_message", MessageBody=body, DelaySeconds=delay)

    async def receive(self, most: int) -> list[Delivery]:
        """Long-polls once. Each message is then invisible for the timeout."""
        answer = await self._insist(
            "receive_message",
            MaxNumberOfMessages=min(most, BATCH),
            # A dead worker's poll must be over before its messages are back, or it hides them anew.
            WaitTimeSeconds=max(1, min(LONG_POLL_SECONDS, self._visibility // 2)),
            VisibilityTimeout=self._visibility,
        )
        found = answer.get("Messages", ())
        return [Delivery(each["MessageId"], each["ReceiptHandle"], each["Body"]) for each in found]

    async def extend(self, deliveries: Sequence[Delivery]) -> None:
        """Starts the visibility timeout of a batch anew. SQS refuses past 12 h from a receipt."""
        entries = [
            {"Id": str(n), "ReceiptHandle": each.receipt, "VisibilityTimeout": self._visibility}
            for n, each in enumerate(deliveries)
        ]
        action = "change_message_visibility_batch"
        answer = await self._try(action, QueueUrl=self._url, Entries=entries) or {}
        # The sender's fault is a stale receipt, as of a job that has just ended.
        if not all(each.get("SenderFault") for each in answer.get("Failed", ())):
            problem = SqsError("if that goes on, running jobs' messages go to the dead letters.")
            complain("SQS did not extend a visibility timeout", problem)

    async def delete(self, delivery: Delivery) -> None:
        await self._try("delete_message", QueueUrl=self._url, ReceiptHandle=delivery.receipt)

    async def copy_to_dead_letters(self, delivery: Delivery) -> None:
        name = self._dead_letter_queue
        for tries_left in reversed(range(_COPY_TRIES if name else 0)):
            try:
                url = await self._find(name, self._make_dead_letter_queue)
                await self._call("send_message", QueueUrl=url, MessageBody=delivery.body)
            except SqsError as error:
                if tries_left:
                    await asyncio.sleep(1)
                else:
                    complain("A dead letter is in the API alone, and not in SQS", error)
            else:
                return

    async def _open(self) -> None:
        async with self._opening:
            if self._url:
                return
            url = await self._find(self._name, self._make)
            policy = json.loads(await self._attribute(url, "RedrivePolicy") or "{}")
            self._dead_letter_queue = policy.get("deadLetterTargetArn", "").rpartition(":")[2]
            if not policy:
                logger.warning("%s has no redrive policy, so no dead-letter queue.", self._name)
            self._url = url

    async def _find(self, name: str, make: Callable[[], Awaitable[str]]) -> str:
        """A queue's URL. One of the lab's own is made if it is missing."""
        try:
            answer = await self._call("get_queue_url", QueueName=name)
        except SqsError as error:
            if self._own and error.code in _NO_QUEUE:
                return await make()
            raise
        if "QueueUrl" not in answer:
            raise SqsError("what answers is not SQS. Check AWS_ENDPOINT_URL_SQS, and any proxy.")
        return str(answer["QueueUrl"])

    async def _make(self) -> str:
        arn = await self._attribute(await self._make_dead_letter_queue(), "QueueArn")
        policy = json.dumps({"deadLetterTargetArn": arn, "maxReceiveCount": MAX_RECEIVES})
        url = await self._create(self._name, RedrivePolicy=policy)
        self.on_made()
        return url

    async def _make_dead_letter_queue(self) -> str:
        return await self._create(f"{self._name}-dead")

    async def _create(self, name: str, **attributes: str) -> str:
        made = await self._call("create_queue", QueueName=name, Attributes=_RETENTION | attributes)
        return str(made["QueueUrl"])

    async def _attribute(self, url: str, name: str) -> str:
        answer = await self._call("get_queue_attributes", QueueUrl=url, AttributeNames=[name])
        return str(answer.get("Attributes", {}).get(name, ""))

    async def _insist(self, action: str, **arguments: object) -> Any:
        """Calls until it works, on the queue as it then is."""

        async def call() -> Any:
            await self._open()
            try:
                return await self._call(action, QueueUrl=self._url, **arguments)
            except SqsError as error:
                if error.code in _NO_QUEUE:
                    self._url = ""
                raise

        return await until_it_works("reach SQS", call)

    async def _try(self, action: str, **arguments: object) -> Any:
        """Calls once, where a failure costs no more than another delivery."""
        try:
            return await self._call(action, **arguments)
        except SqsError as error:
            # The long poll tells of all else, and a stale receipt is nothing to tell of.
            if error.code in _NO_PERMISSION:
                complain("SQS refused a request", error)

    async def _call(self, action: str, **arguments: object) -> Any:
        def call() -> Any:
            # The callers try again themselves, and say meanwhile what is wrong.
            config = Config(
                connect_timeout=5,
                read_timeout=LONG_POLL_SECONDS + 10,
                retries={"total_max_attempts": 1},
                max_pool_connections=_THREADS,
            )
            client = self._sdk = self._sdk or boto3.Session().client("sqs", config=config)
            return getattr(client, action)(**arguments)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, call)
        except Exception as error:
            queue = str(arguments.get("QueueName") or arguments["QueueUrl"]).rpartition("/")[2]
            problem, now = self._explained(error, queue), time.monotonic()
        # The SDK reads a credentials file only once.
        if problem.code in _BAD_CREDENTIALS and now > self._sdk_dropped_at + _REREAD_SECONDS:
            self._sdk, self._sdk_dropped_at = None, now
        raise problem

    def _explained(self, error: Exception, queue: str) -> SqsError:
        if not isinstance(error, sdk.ClientError):
            known = (text for kind, text in _SETTING_PROBLEMS.items() if isinstance(error, kind))
            return SqsError(next(known, f"the AWS SDK raised {type(error).__name__}."))
        code, action = str(error.response["Error"].get("Code")), error.operation_name
        if code in _NO_QUEUE:
            # SQS says the same of a queue that the credentials may not see.
            check = "Make it, or check --sqs-queue and what the credentials may see."
            remedy = "It will be made again." if self._own else check
            return SqsError(f"this account and region have no queue {queue}. {remedy}", code)
        if code in _BAD_CREDENTIALS:
            remedy = "Renew them, and start again if they are in the environment."
            return SqsError(f"it refused the credentials ({code}). {remedy}", code)
        if code in _NO_PERMISSION:
            needed = f"sqs:{action.removesuffix('Batch')} on {queue}"
            return SqsError(f"the credentials may not do {needed}. Allow that.", code)
        return SqsError(f"{action} failed with {code[:80]!r}.", code)
