"""Flaws in what a worker is asked to do."""

from collections.abc import Collection
from dataclasses import replace

from chaoslab.scenario.model import Flaw
from chaoslab_server.jobs.runner import SagaFor, saga_for


def sagas_with(flaws: Collection[Flaw]) -> SagaFor:
    if "no-compensation" not in flaws:
        return saga_for
    return lambda job, settings: replace(saga_for(job, settings), undo=[])
