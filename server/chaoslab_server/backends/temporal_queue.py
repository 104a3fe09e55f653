"""Temporal: the connection, the worker with its activities, and starting a job once."""

import asyncio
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

from chaoslab_server.backends.attempts import Attempts
from chaoslab_server.backends.caller import Caller
from chaoslab_server.backends.process import WorkerConfig
from chaoslab_server.backends.relay import Standing
from chaoslab_server.backends.retrying import until_it_works
from chaoslab_server.backends.temporal_workflow import Assignment, JobWorkflow
from chaoslab_server.recipe import Recipe, Setback, Step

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
        attempt = activity.info().attempt
        beating = asyncio.create_task(self._heartbeat())
        try:
            cause = await self.attempts.make(step, attempt)
        except asyncio.CancelledError:
            cause = "crash"  # Temporal has given this attempt up, which needs no traceback
        finally:
            beating.cancel()
        if cause:
            quietly = ApplicationErrorCategory.BENIGN  # a crash that is a bug has been logged
            raise ApplicationError(cause, attempt, type=cause, category=quietly)

    @activity.defn
    async def report_end(self, job: str, setback: Setback | None) -> None:
        await self.caller.report_end(job, setback)

    async def _heartbeat(self) -> None:
        while True:
            await asyncio.sleep(self.config.timeout / 4)
            activity.heartbeat()

    @property
    def _task_timeout(self) -> timedelta:
        return timedelta(seconds=min(self.config.timeout, _WORKFLOW_TASK_SECONDS))
