"""BullMQ: the connections, the worker's settings, and starting a job once."""

import logging
from typing import Self

import bullmq
import redis.asyncio

from chaoslab_server.backends.attempts import Attempts
from chaoslab_server.backends.bullmq_jobs import Processor, flow_for, retry_delay_ms
from chaoslab_server.backends.caller import Caller
from chaoslab_server.backends.process import WorkerConfig
from chaoslab_server.backends.relay import Standing
from chaoslab_server.backends.retrying import complain, until_it_works
from chaoslab_server.jobs.recipe import ENDLESS_ATTEMPTS, Recipe

logger = logging.getLogger(__name__)

# Far longer than an offer can be on its way, which is all that a finished job's ID must outlast.
_KEEP = {"age": 86400}
# redis-py 8 gives up a read after 5 s, and an idle worker blocks for up to 10. It would back off
# as from an outage, and see a new job up to 20 s late.
_READ_TIMEOUT = "socket_timeout=30"


class BullQueue:
    def __init__(self, config: WorkerConfig, attempts: Attempts, caller: Caller) -> None:
        self._config = config
        place, _, query = config.address.partition("?")
        self._url = f"{place}?{_READ_TIMEOUT}&{query}"
        self._queue = bullmq.Queue(config.queue, {"connection": self._url})
        self._flows = bullmq.FlowProducer({"connection": self._url})
        self._processor = Processor(self._queue, attempts, caller, config.timeout)

    @classmethod
    async def connect(cls, config: WorkerConfig, attempts: Attempts, caller: Caller) -> Self:
        # A client of our own, because BullMQ's would retry in silence for minutes.
        async with redis.asyncio.Redis.from_url(config.address, socket_connect_timeout=5) as client:
            info = await until_it_works("reach Redis", client.info)
        if not info.get("aof_enabled"):
            logger.warning(
                "Redis has appendonly off. If it crashes, unfinished jobs are not lost, but can "
                "repeat steps that they had finished."
            )
        return cls(config, attempts, caller)

    async def offer(self, recipe: Recipe) -> Standing:
        # BullMQ would ignore a known ID, but would also tie a flow's failed steps back into it.
        match await self._queue.getJobState(recipe.job):
            case "completed":
                return "completed"
            case "failed":
                return "failed"
            case "unknown":
                await self._flows.add(flow_for(recipe, self._config.queue))
        return "under way"

    async def work(self) -> None:
        lock_ms = round(self._config.timeout * 1000)
        options = {
            "connection": self._url,
            "autorun": False,
            "concurrency": self._config.concurrency,
            "lockDuration": lock_ms,
            "lockRenewTime": 0,  # `Lease` renews it
            # It takes two checks to find a dead worker's jobs, and they should add little.
            "stalledInterval": lock_ms // 10,
            # Past this limit a job fails unseen by its processor, and so uncompensated.
            "maxStalledCount": ENDLESS_ATTEMPTS,
            "runRetryDelay": 1000,
            "removeOnComplete": _KEEP,
            "removeOnFail": _KEEP,
            "settings": {"backoffStrategy": retry_delay_ms},
        }
        worker = bullmq.Worker(self._config.queue, self._processor.process, options)
        worker.on("error", lambda error, *_: complain("BullMQ says", error))
        await worker.run()
