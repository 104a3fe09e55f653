"""One hunt: which schedule each number stands for, and the search through them."""

import gc
import math
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import get_args

from chaoslab.config.times import Range
from chaoslab.engines.sim.pool import Pool, worker_pool
from chaoslab.errors import UsageError
from chaoslab.features.hunt import aim
from chaoslab.features.hunt.accepted import left_out
from chaoslab.features.hunt.draw import (
    ALL_CHOICES,
    Choices,
    blank_schedule,
    choices_of,
    draw_schedule,
    with_key,
)
from chaoslab.features.hunt.server import REFERENCE, Server
from chaoslab.features.hunt.shrink import shrink
from chaoslab.features.hunt.strategies import careful, strategy_of, transports_for, trusting
from chaoslab.features.hunt.trial import Trial, try_schedule
from chaoslab.plan.plan import random_stream
from chaoslab.scenario.client import ClientModule
from chaoslab.scenario.load import parse
from chaoslab.scenario.model import STACK_KEYS, DeviceSettings, JobSettings, Scenario
from chaoslab.target_file.model import Target
from chaoslab_reports.history.events import DeviceKind

NO_FILE = parse('duration = "1m"', "found")
_LOG_IN_S = 4.0  # before the tap, so that the submit's time does not turn on the login's

_END, _RESTART, _TWO = aim.subscription_at_the_end, aim.restart, aim.two_submits
# Schedules take these aims in turn; None is a random one. The end is the hardest moment to hit.
_AT_A_SERVER = (_TWO, _RESTART, aim.long_absence, _END, _END, None, _END, _RESTART, _END, None)
_AT_A_CLIENT = (None, None, _END, None, None, _RESTART, None, _TWO, None, aim.long_absence)
# An absence costs an app that polls much time, and is no race, so after a few it is rare.
_FIRST_ABSENCES, _THEN_ONE_IN = 2, 10


@dataclass(frozen=True)
class Hunt:
    """All that decides a hunt's schedules."""

    blanks: tuple[Scenario, ...]  # one strategy; or on a server's trial, one for each transport
    seed: int = 1
    choices: Choices = field(default_factory=lambda: ALL_CHOICES)
    server: Server = REFERENCE
    tries_server: bool = False  # with the hunt's own strategies

    @classmethod
    def of_strategy(cls, blank: Scenario, server: Server, seed: int, choices: Choices) -> "Hunt":
        hunt = cls((blank,), seed, choices, server)
        if not hunt.has_own_client:
            return hunt
        # It brings a network stack of its own, and most of those speak only HTTP/1.1.
        return replace(hunt, choices={**choices, **{key: choices[key][:1] for key in STACK_KEYS}})

    @classmethod
    def of_server(cls, source: Scenario, server: Server, seed: int, choices: Choices) -> "Hunt":
        blank = replace(blank_schedule(source, "default"), stated=source.stated)
        blanks = tuple(careful(blank, each, server) for each in transports_for(server))
        if choices["kind"] == ALL_CHOICES["kind"]:  # a page has limits that are no server's fault
            choices = {**choices, "kind": ("mobile",)}
        return cls(blanks, seed, choices, server, tries_server=True)

    @property
    def name(self) -> str:
        """Of what is on trial."""
        app = self.server.target.app if self.server.target else None
        return app.entry if app and self.tries_server else self.blanks[0].compare[0]

    @property
    def runs_own_code(self) -> bool:
        """Whether a user's server or client takes part."""
        return bool(self.server.target or self.has_own_client)

    @property
    def aims(self) -> tuple[aim.Aim | None, ...]:
        if self.tries_server:
            return _AT_A_SERVER
        return _AT_A_CLIENT if self.runs_own_code else (None,)

    @property
    def has_own_client(self) -> bool:
        return isinstance(self.blanks[0].strategies[self.blanks[0].compare[0]], ClientModule)

    def schedule(self, number: int) -> Scenario:
        """The schedule of that number, from 1. It does not depend on which were drawn before."""
        chosen, turn = aim.in_turn(self.aims, number - 1)
        if chosen is aim.long_absence and turn >= _FIRST_ABSENCES:
            turn, skipped = divmod(turn, _THEN_ONE_IN)
            chosen, turn = None if skipped else chosen, turn + _FIRST_ABSENCES - 1
        try:
            if chosen and (aimed := self._aimed(chosen, turn, number)):
                return aimed
        except aim.ScoutingFailed as failure:
            return failure.schedule
        blank = random_stream(self.seed, "schedule", number, "strategy").choice(self.blanks)
        without = left_out(self.server.accept)
        return draw_schedule(blank, self.seed, number, self.choices, self.server.job_s, without)

    def _aimed(self, chosen: aim.Aim, turn: int, number: int) -> Scenario | None:
        random, blanks = random_stream(self.seed, "schedule", number, "aim"), self.blanks
        if self.tries_server:
            streams = [b for b in blanks if strategy_of(b).transports[0].subscribes]
            if chosen is _END and not streams:
                return None
            # The submit is the same on every transport, and a stream dates the end best.
            blanks = tuple(map(trusting, streams)) if chosen is _END else blanks[:1]
        turn, which = divmod(turn, len(blanks))
        # A server sees no difference between these, and each would need its own scouting.
        pick = (lambda values: values[0]) if self.tries_server else random.choice
        kind = pick([each for each in get_args(DeviceKind) if each in self.choices["kind"]])
        target = self.server.target
        start = Range.exactly(_LOG_IN_S * bool(target and target.setup))
        calm = replace(blanks[which], devices=DeviceSettings(1, kind, start=start))
        for key in STACK_KEYS:
            calm = with_key(calm, key, pick(self.choices[key]))
        if not target:
            calm = replace(calm, job=JobSettings(Range.exactly(random.choice((0.5, 5.0, 20.0)))))
        shift = random_stream(self.seed, "shift", chosen.__name__).random()
        shot = aim.Shot(calm, self.server, turn, shift, random)
        if self.tries_server and chosen is _END and "patience" not in calm.stated:
            # A server that always takes its time over the news is slow, and has lost nothing.
            seen = shot.scout()
            usual = math.floor(seen.told - seen.ended)
            shot = replace(shot, calm=replace(calm, patience=calm.patience + max(0, usual)))
        return chosen(shot)


def server_of(
    target: Target, without: Collection[str] = (), blank: Scenario | None = None
) -> Server:
    """A target's app, with its job timed: by the strategy of `blank`, or by the hunt's own."""
    server = Server(target, uuid.uuid4().hex, accept=frozenset((*target.accept, *without)))
    timed = blank or careful(blank_schedule(NO_FILE, "default"), transports_for(server)[0], server)
    preflight = server.spec_of(timed).preflight
    assert preflight is not None
    return replace(server, job_s=max(preflight.took, 0.01))


@dataclass
class Search:
    """One hunt, and how far it has got. It stops at the first harm that is not counted apart."""

    hunt: Hunt
    tried: int = 0  # schedules that did no harm, or that are counted apart
    met_a_fault: int = 0  # schedules survived in which a fault had its effect on an operation
    operations: int = 0  # in the schedules survived
    first: Trial | None = None  # schedule 1
    harmful: Trial | None = None  # the schedule after those, as it was drawn
    shrunk: Trial | None = None
    broken: Trial | None = None  # the schedule after those, if it could not be played
    apart: list[Trial] = field(default_factory=list)
    no_remedy: Trial | None = None  # the first such, shrunk

    @property
    def unjudged(self) -> Trial | None:
        """The first schedule that could not be judged."""
        return self.broken or next((each for each in self.apart if each.problem), None)

    def run(self, pool: Pool, schedules: int, show_progress: Callable[[float], None]) -> None:
        """Tries schedules in the order of their numbers, so no result depends on the cores."""
        shrunk = partial(shrink, choices=self.hunt.choices, server=self.hunt.server)
        for trial in pool.in_order(partial(_try_number, self.hunt), range(1, schedules + 1)):
            self.first = self.first or trial
            if trial.apart:
                self.apart.append(trial)
            elif trial.problem:
                self.broken = trial
                return
            elif trial.harmed:
                self.harmful = trial
                self.shrunk = pool.submit(shrunk, trial).result()
                return
            else:
                self.met_a_fault += trial.met_a_fault
                self.operations += trial.operations
            self.tried += 1
            show_progress(self.tried / schedules)
        if late := next((each for each in self.apart if each.apart == "no-remedy"), None):
            self.no_remedy = pool.submit(shrunk, late).result()


def _try_number(hunt: Hunt, number: int) -> Trial:
    gc.collect(0)  # the last schedule's cycles, which is cheaper while they are in the CPU's cache
    return try_schedule(hunt.schedule(number), hunt.server)


def short_hunt(target: Target, *, schedules: int, without: Collection[str] = ()) -> Search:
    """A silent hunt of a target's app. `without` adds to what its file accepts."""
    search = Search(Hunt.of_server(NO_FILE, server_of(target, without), 1, choices_of(NO_FILE, {})))
    with worker_pool(schedules) as pool:
        search.run(pool, schedules, lambda share: None)
    if search.broken and search.broken.code_stopped:
        raise UsageError(search.broken.problem)
    return search
