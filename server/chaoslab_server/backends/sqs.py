"""The record of Amazon SQS, for which ElasticMQ stands in when the lab runs its own."""

import os
import re

from chaoslab_server.backends.record import Backend, Launch, ServeOption, ServerProgram

NO_EXTENSION, NO_CHECK = "no-visibility-extension", "no-redelivery-check"


def _read_name(name: str) -> str:
    if name.endswith(".fifo"):
        raise ValueError("--sqs-queue must be a standard queue, and this is a FIFO queue.")
    if not re.fullmatch(r"[\w-]{0,80}", name, re.ASCII):
        raise ValueError(
            "--sqs-queue takes a queue's name, which is the last part of its URL or ARN: up to 80 "
            "letters, digits, hyphens and underscores."
        )
    return name


def _launch(host: str, port: int) -> Launch:
    settings = {
        "rest-sqs.bind-hostname": host,
        "rest-sqs.bind-port": port,
        "node-address.host": host,
        "node-address.port": port,
        "rest-stats.enabled": "false",  # a second port, on every address
    }
    return Launch(
        [f"-D{key}={value}" for key, value in settings.items()],
        environment={
            "AWS_ENDPOINT_URL_SQS": f"http://{host}:{port}",
            "AWS_ACCESS_KEY_ID": "private",
            "AWS_SECRET_ACCESS_KEY": "private",
            "AWS_DEFAULT_REGION": "elasticmq",
            "AWS_EC2_METADATA_DISABLED": "true",
            **dict.fromkeys(
                ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"), os.devnull
            ),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), "*"),
        },
        hidden=("AWS_", "BOTO"),  # many of the SDK's settings could lead it elsewhere
    )


BACKEND = Backend(
    "sqs",
    "SQS",
    queue_module="sqs_queue",
    extra="sqs",
    modules=("boto3",),
    options=(
        ServeOption(
            "sqs-queue",
            "NAME",
            "a standard queue of yours. Without it, the worker makes one.",
            default="",
            read=_read_name,
        ),
    ),
    program=ServerProgram(
        "ElasticMQ",
        "elasticmq",
        install="`make elasticmq` in a clone, which needs Java and Maven",
        version_pattern=r"-(\d[\d.]+)",  # the number before it is Scala's
        launch=_launch,
        stands_in=True,
    ),
    flaws={
        NO_EXTENSION: "does not extend an SQS message's visibility timeout, and runs it again "
        "when it comes back",
        NO_CHECK: "runs an SQS message again if it comes back, as a second worker would",
    },
)
