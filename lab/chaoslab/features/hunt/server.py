"""The server that a hunt's schedules are played against, just as `chaoslab run` plays a file."""

from dataclasses import dataclass, field

from chaoslab.engines.sim.engine import simulate
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.load import parse
from chaoslab.scenario.model import Scenario
from chaoslab.scenario.write import write_scenario
from chaoslab.systems.target.against import against_app
from chaoslab.target_file.model import Target
from chaoslab_reports.history.events import Event

# That of a plain `chaoslab run`. The hunt's own seed chooses the schedules.
REPLAY_SEED = 1


@dataclass(frozen=True)
class Server:
    """The reference server, or a target's app."""

    target: Target | None = field(default=None, compare=False)
    hunt_id: str = ""  # tells one target's cached runs from another's, and from an edited app's
    job_s: float = 0.0  # how long the target's job takes
    accept: frozenset[str] = frozenset()  # probes, and scenarios of `verify`, that need not pass

    @property
    def replay_options(self) -> tuple[str, ...]:
        return ("--target", self.target.argument) if self.target else ()

    def spec_of(self, schedule: Scenario | str, seed: int = REPLAY_SEED) -> RunSpec:
        """The run of a schedule's file."""
        text = schedule if isinstance(schedule, str) else write_scenario(schedule)
        scenario = parse(text, "found")
        spec = RunSpec(scenario, scenario.compare[0], "sim", seed)
        return against_app(spec, self.target) if self.target else spec

    def play(self, schedule: Scenario | str, seed: int = REPLAY_SEED) -> list[Event]:
        return simulate(self.spec_of(schedule, seed))


REFERENCE = Server()
