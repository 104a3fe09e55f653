"""A job in Temporal's idiom: a workflow with an activity for each step, as a saga.

Temporal keeps its place, retries each activity and times it out.
"""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError, TimeoutType

with workflow.unsafe.imports_passed_through():
    from chaoslab_server.recipe import Recipe, Setback, Step
    from chaoslab_server.settings import DEFAULT_SETTINGS, MAX_RETRY_DELAY


@dataclass(frozen=True)
class Assignment:
    recipe: Recipe
    heartbeat_timeout: float


@workflow.defn(name="job")
class JobWorkflow:
    @workflow.run
    async def run(self, assignment: Assignment) -> None:
        recipe, setback = assignment.recipe, None
        try:
            for step in recipe.steps:
                await _execute(step, assignment)
        except ActivityError as error:
            setback = _setback(step, error)
            for compensation in recipe.compensations(setback):
                await _execute(compensation, assignment)
        await workflow.execute_local_activity(
            "report_end", args=[recipe.job, setback], start_to_close_timeout=timedelta(minutes=1)
        )
        if setback:
            raise ApplicationError(setback.cause)


async def _execute(step: Step, assignment: Assignment) -> None:
    await workflow.execute_activity(
        "step",
        step,
        activity_id=step.name,
        # Rounded down to nothing, it would count as missing.
        start_to_close_timeout=timedelta(seconds=max(step.timeout, 0.001)),
        heartbeat_timeout=timedelta(seconds=assignment.heartbeat_timeout),
        retry_policy=RetryPolicy(
            initial_interval=timedelta(seconds=DEFAULT_SETTINGS.retry_delay),
            maximum_interval=timedelta(seconds=MAX_RETRY_DELAY),
            maximum_attempts=step.attempts,
            non_retryable_error_types=["refused"],
        ),
    )


def _setback(step: Step, error: ActivityError) -> Setback:
    match error.cause:
        case ApplicationError(type="refused", details=[attempt]):
            return Setback(step.position, "refused", attempt)
        case ApplicationError(type="timeout") | TimeoutError(type=TimeoutType.START_TO_CLOSE):
            return Setback(step.position, "timeout", step.attempts)
    return Setback(step.position, "crash", step.attempts)
