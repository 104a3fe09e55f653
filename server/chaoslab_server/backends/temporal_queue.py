"""Temporal's queue. A job is a workflow with an activity for each step.

Temporal keeps its place, and retries each activity until that says it has had its attempts. The
activity also times itself, since Temporal's clock and count would charge it for a busy worker and
for a restart.
"""

import asyncio
import time
from dataclasses import dataclass
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import RetryPolicy, WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ApplicationErrorCategory,
    WorkflowAlreadyStartedError,
)
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.worker import Worker as TemporalWorker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from chaoslab_server.backends.worker import QueueState, Worker, until_it_works
from chaoslab_server.saga import (
    ENDLESS_SECONDS,
    FIRST_RETRY_DELAY,
    MAX_RETRY_DELAY,
    FailureCause,
    LastAttempt,
    Saga,
    SagaStep,
    StepFailure,
)

# Temporal's own limit on a silent worker's hold on a workflow, which is only ever shortened.
_WORKFLOW_TASK_SECONDS = 10


async def connect(worker: Worker) -> "TemporalQueue":
    """Give Temporal's queue, once Temporal answers and has the namespace."""
    address, namespace = worker.config.options["temporal"], worker.config.options["namespace"]
    # It would warn at length of every attempt that times out.
    runtime = Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(filter="ERROR")))

    async def reach() -> Client:
        client = await Client.connect(address, namespace=namespace, runtime=runtime)
        asked = DescribeNamespaceRequest(namespace=namespace)
        await client.workflow_service.describe_namespace(asked)
        return client

    return TemporalQueue(await until_it_works("reach Temporal", reach), worker)


@dataclass(frozen=True)
class TemporalQueue:
    """Starts workflows, and runs them and their activities."""

    client: Client
    worker: Worker

    async def offer(self, saga: Saga) -> QueueState:
        try:
            await self.client.start_workflow(
                JobWorkflow.run,
                _JobInput(saga, self.worker.config.timeout),
                id=saga.job,
                task_queue=self.worker.config.queue,
                task_timeout=self._task_timeout,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                # By default, the ID of a workflow that has closed starts another.
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        except WorkflowAlreadyStartedError:
            status = (await self.client.get_workflow_handle(saga.job).describe()).status
            if status != WorkflowExecutionStatus.RUNNING:
                return "completed" if status == WorkflowExecutionStatus.COMPLETED else "failed"
        return "under way"

    async def work(self) -> None:
        # Or the sandbox would import the whole server again for each workflow.
        restrictions = SandboxRestrictions.default.with_passthrough_modules("chaoslab_server")
        await TemporalWorker(
            self.client,
            task_queue=self.worker.config.queue,
            workflows=[JobWorkflow],
            activities=[self.step, self.report_end],
            workflow_runner=SandboxedWorkflowRunner(restrictions=restrictions),
            max_concurrent_activities=self.worker.config.concurrency,
            max_heartbeat_throttle_interval=timedelta(seconds=self.worker.config.timeout / 2),
            sticky_queue_schedule_to_start_timeout=self._task_timeout,
        ).run()

    @activity.defn
    async def step(self, step: SagaStep) -> None:
        info, current = activity.info(), LastAttempt(1, time.time())
        if info.attempt > 1:
            current = LastAttempt(self.worker.attempt_after(_last_attempt(info)), time.time())
            if current.attempt > step.attempts:  # its worker died in the last one
                raise _activity_error("crash", step.attempts, step)
            # This one waits until Temporal has it, so that work which kills its worker is counted.
            handle = self.client.get_async_activity_handle(task_token=info.task_token)
            await handle.heartbeat(current)
        beating = asyncio.create_task(self._heartbeat(current))
        try:
            cause = await self.worker.attempt(step, current.attempt)
        except asyncio.CancelledError:
            cause = "crash"  # Temporal has given this attempt up, which needs no traceback
        finally:
            beating.cancel()
        if cause:
            activity.heartbeat(LastAttempt(current.attempt))  # it is sent with the failure
            raise _activity_error(cause, current.attempt, step)

    @activity.defn
    async def report_end(self, job: str, failure: StepFailure | None) -> None:
        await self.worker.report_end(job, failure)

    async def _heartbeat(self, current: LastAttempt) -> None:
        while True:
            await asyncio.sleep(self.worker.config.timeout / 4)
            activity.heartbeat(current)

    @property
    def _task_timeout(self) -> timedelta:
        return timedelta(seconds=min(self.worker.config.timeout, _WORKFLOW_TASK_SECONDS))


def _last_attempt(info: activity.Info) -> LastAttempt:
    if info.heartbeat_details:
        return LastAttempt(**info.heartbeat_details[0])
    # A first attempt that ended before its first heartbeat. It began after it was scheduled.
    return LastAttempt(1, info.scheduled_time.timestamp())


def _activity_error(cause: FailureCause, attempt: int, step: SagaStep) -> ApplicationError:
    return ApplicationError(
        cause,
        attempt,
        type=cause,
        non_retryable=cause == "refused" or attempt >= step.attempts,
        category=ApplicationErrorCategory.BENIGN,  # a crash that is a bug has been logged
    )


@dataclass(frozen=True)
class _JobInput:
    recipe: Saga  # under this name in the histories of jobs that are under way at an upgrade
    heartbeat_timeout: float


@workflow.defn(name="job")
class JobWorkflow:
    """The steps in turn, the compensations if one fails for good, and then the report."""

    @workflow.run
    async def run(self, given: _JobInput) -> None:
        saga, failure = given.recipe, None
        try:
            for step in saga.steps:
                await _execute(step, given)
        except ActivityError as error:
            failure = _step_failure(step, error)
            for compensation in saga.compensations(failure):
                await _execute(compensation, given)
        await workflow.execute_local_activity(
            "report_end", args=[saga.job, failure], start_to_close_timeout=timedelta(minutes=1)
        )
        if failure:
            raise ApplicationError(failure.cause)


async def _execute(step: SagaStep, given: _JobInput) -> None:
    await workflow.execute_activity(
        "step",
        step,
        activity_id=step.name,
        start_to_close_timeout=timedelta(seconds=ENDLESS_SECONDS),
        heartbeat_timeout=timedelta(seconds=given.heartbeat_timeout),
        retry_policy=RetryPolicy(
            initial_interval=timedelta(seconds=FIRST_RETRY_DELAY),
            maximum_interval=timedelta(seconds=MAX_RETRY_DELAY),
        ),
    )


def _step_failure(step: SagaStep, error: ActivityError) -> StepFailure:
    match error.cause:
        case ApplicationError(type="refused", details=[attempt]):
            return StepFailure(step.position, "refused", attempt)
        case ApplicationError(type="timeout"):
            return StepFailure(step.position, "timeout", step.attempts)
    return StepFailure(step.position, "crash", step.attempts)
