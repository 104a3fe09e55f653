"""Flaws in what a worker is asked to do."""

from collections.abc import Collection
from dataclasses import replace

from chaoslab.scenario.model import Flaw
from chaoslab_server.jobs.recipe import RecipeFor, recipe_for


def recipes_with(flaws: Collection[Flaw]) -> RecipeFor:
    if "no-compensation" not in flaws:
        return recipe_for
    return lambda job, settings: replace(recipe_for(job, settings), undo=[])
