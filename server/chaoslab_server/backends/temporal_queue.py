"""Temporal: the connection, the worker with its activities, and starting a job once."""

import asyncio
import time
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

from temporalio import activity
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ApplicationError,
    ApplicationErrorCategory,
    WorkflowAlreadyStartedError,
)
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from chaoslab_server.backends.attempts import Attempts, Tally
from chaoslab_server.backends.caller import Caller
from chaoslab_server.backends.process import WorkerConfig
from chaoslab_server.backends.relay import Standing
from chaoslab_server.backends.retrying import until_it_works
from chaoslab_server.backends.temporal_workflow import Assignment, JobWorkflow
from chaoslab_server.jobs.recipe import Cause, Recipe, Setback, Step

# Temporal's own limit on a silent worker's hold on a workflow, which is only ever shortened.
_WORKFLOW_TASK_SECONDS = 10


@dataclass(frozen=True)
class TemporalQueue:
    client: Client
    config: WorkerConfig
    attempts: Attempts
    caller: Caller

    @classmethod
    async def connect(cls, config: WorkerConfig, attempts: Attempts, caller: Caller) -> Self:
        # It would warn at length of every attempt that times out.
        runtime = Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="ERROR")))

        async def reach() -> Client:
            client = await Client.connect(
                config.address, namespace=config.namespace, runtime=runtime
            )
            asked = DescribeNamespaceRequest(namespace=config.namespace)
            await client.workflow_service.describe_namespace(asked)
            return client

        return cls(await until_it_works("reach Temporal", reach), config, attempts, caller)

    async def offer(self, recipe: Recipe) -> Standing:
        try:
            await self.client.start_workflow(
                JobWorkflow.run,
                Assignment(recipe, self.config.timeout),
                id=recipe.job,
                task_queue=self.config.queue,
                task_timeout=self._task_timeout,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                # By default, the ID of a workflow that has closed starts another.
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        except WorkflowAlreadyStartedError:
            status = (await self.client.get_workflow_handle(recipe.job).describe()).status
            if status != WorkflowExecutionStatus.RUNNING:
                return "completed" if status == WorkflowExecutionStatus.COMPLETED else "failed"
        return "under way"

    async def work(self) -> None:
        # Or the sandbox would import the whole server again for each workflow.
        restrictions = SandboxRestrictions.default.with_passthrough_modules("chaoslab_server")
        await Worker(
            self.client,
            task_queue=self.config.queue,
            workflows=[JobWorkflow],
            activities=[self.step, self.report_end],
            workflow_runner=SandboxedWorkflowRunner(restrictions=restrictions),
            max_concurrent_activities=self.config.concurrency,
            max_heartbeat_throttle_interval=timedelta(seconds=self.config.timeout / 2),
            sticky_queue_schedule_to_start_timeout=self._task_timeout,
        ).run()

    @activity.defn
    async def step(self, step: Step) -> None:
        info, tally = activity.info(), Tally(1, time.time())
        if info.attempt > 1:
            tally = Tally(self.attempts.number_after(_last_tally(info)), time.time())
            if tally.attempt > step.attempts:  # its worker died in the last one
                raise _failure("crash", step.attempts, step)
            # This one waits until Temporal has it, so that work which kills its worker is counted.
            handle = self.client.get_async_activity_handle(task_token=info.task_token)
            await handle.heartbeat(tally)
        beating = asyncio.create_task(self._heartbeat(tally))
        try:
            cause = await self.attempts.make(step, tally.attempt)
        except asyncio.CancelledError:
            cause = "crash"  # Temporal has given this attempt up, which needs no traceback
        finally:
            beating.cancel()
        if cause:
            activity.heartbeat(Tally(tally.attempt))  # it is sent with the failure
            raise _failure(cause, tally.attempt, step)

    @activity.defn
    async def report_end(self, job: str, setback: Setback | None) -> None:
        await self.caller.report_end(job, setback)

    async def _heartbeat(self, tally: Tally) -> None:
        while True:
            await asyncio.sleep(self.config.timeout / 4)
            activity.heartbeat(tally)

    @property
    def _task_timeout(self) -> timedelta:
        return timedelta(seconds=min(self.config.timeout, _WORKFLOW_TASK_SECONDS))


def _last_tally(info: activity.Info) -> Tally:
    if info.heartbeat_details:
        return Tally(**info.heartbeat_details[0])
    # A first attempt that ended before its first heartbeat. It began after it was scheduled.
    return Tally(1, info.scheduled_time.timestamp())


def _failure(cause: Cause, attempt: int, step: Step) -> ApplicationError:
    return ApplicationError(
        cause,
        attempt,
        type=cause,
        non_retryable=cause == "refused" or attempt >= step.attempts,
        category=ApplicationErrorCategory.BENIGN,  # a crash that is a bug has been logged
    )
