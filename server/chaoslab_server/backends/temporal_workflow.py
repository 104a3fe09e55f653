"""A job in Temporal's idiom: a workflow with an activity for each step, as a saga.

Temporal keeps its place, and retries each activity until that says it has had its attempts. The
activity also times itself, since Temporal's clock and count would charge it for a busy worker and
for a restart.
"""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

with workflow.unsafe.imports_passed_through():
    from chaoslab_server.jobs.recipe import ENDLESS_SECONDS, Recipe, Setback, Step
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
        start_to_close_timeout=timedelta(seconds=ENDLESS_SECONDS),
        heartbeat_timeout=timedelta(seconds=assignment.heartbeat_timeout),
        retry_policy=RetryPolicy(
            initial_interval=timedelta(seconds=DEFAULT_SETTINGS.retry_delay),
            maximum_interval=timedelta(seconds=MAX_RETRY_DELAY),
        ),
    )


def _setback(step: Step, error: ActivityError) -> Setback:
    match error.cause:
        case ApplicationError(type="refused", details=[attempt]):
            return Setback(step.position, "refused", attempt)
        case ApplicationError(type="timeout"):
            return Setback(step.position, "timeout", step.attempts)
    return Setback(step.position, "crash", step.attempts)
