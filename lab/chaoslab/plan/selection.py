"""From what was asked for to the list of runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from chaoslab.config import limits
from chaoslab.config.spelling import find, fold, suggestion
from chaoslab.errors import UsageError
from chaoslab.plan.spec import RunSpec
from chaoslab.scenario.client import ClientModule
from chaoslab.scenario.load import load, with_devices, with_stacks
from chaoslab.scenario.model import Engine, Scenario
from chaoslab_reports.history.events import SweptKey

# One fault on each protocol. With --http, both would be the same runs.
_NAT_DROPS = {"1.1": "nat-drop", "2": "nat-drop-http2"}
HEADLINE = (
    "calm",
    "packet-loss",
    *_NAT_DROPS.values(),
    "app-suspend",
    "buffering-proxy",
    "polling-storm",
)


def select_runs(
    scenario_names: Sequence[str | Scenario],
    strategy_names: Sequence[str],
    *,
    engine: Engine,
    seeds: Sequence[int],
    devices: int | None,
    points: Sequence[str] = (),
    http: str | None = None,
    mobile: str | None = None,
    browser: str | None = None,
) -> list[RunSpec]:
    """Every run to make. A strategy that only some of the scenarios define runs in those alone."""
    repeats = [name for version, name in _NAT_DROPS.items() if http and version != http]
    scenarios = _load_all(scenario_names or [name for name in HEADLINE if name not in repeats])
    if devices is not None:
        scenarios = [with_devices(scenario, devices) for scenario in scenarios]
    whole = [point for scenario in scenarios for point in scenario.points or [scenario]]
    scenarios = [with_stacks(each, http=http, mobile=mobile, browser=browser) for each in scenarios]
    for typed in strategy_names:
        require_strategy(scenarios, typed)
    scenarios = [point for scenario in scenarios for point in scenario.points or [scenario]]
    if not (scenarios := _at_points(scenarios, points, whole)):
        raise UsageError("--point picks no point that --http, --mobile and --browser leave.")
    pairs = []
    # Where a file has taken a preset's name, the name must not mean the preset in the others.
    taken = {name for scenario in scenarios for name in scenario.own_strategies}
    for scenario in scenarios:
        asked = [
            find(typed, scenario.own_strategies if find(typed, taken) else scenario.strategies)
            for typed in strategy_names
        ]
        names = dict.fromkeys(filter(None, asked)) if asked else scenario.compare
        pairs += [(scenario, name) for name in names]
    if (runs := len(pairs) * len(seeds)) > limits.RUNS:
        raise UsageError(
            f"That is {runs:,} runs ({len(pairs):,} for each seed), and one command can make at "
            f"most {limits.RUNS:,}. Ask for fewer with --point, --strategy or --seeds."
        )
    for scenario, name in pairs:
        strategy = scenario.strategies[name]
        if not scenario.messages.every:
            continue
        if isinstance(strategy, ClientModule):
            raise UsageError(
                f"{scenario.origin}: the strategy {name!r} is a `client` module, which is given "
                "no [messages] to send. Leave it out."
            )
        if strategy.transports[0].holds_submit:
            raise UsageError(
                f"{scenario.origin}: the strategy {name!r} learns its job's ID "
                "only at the end, so it cannot send the job [messages]. Leave it out."
            )
    specs = [RunSpec(scenario, name, engine, seed) for scenario, name in pairs for seed in seeds]
    for spec in specs if engine == "live" else ():
        spec.require_model()
    return specs


def require_strategy(scenarios: Sequence[Scenario], typed: str, advice: str = "") -> str:
    """The usual spelling of a --strategy, which one of the scenarios must have."""
    known = sorted({name for scenario in scenarios for name in scenario.strategies})
    if name := find(typed, known):
        return name
    hint = suggestion(typed, known) or f". There are {known}."
    raise UsageError(f"--strategy: there is no strategy {typed!r}{hint}{advice}")


def _at_points(
    scenarios: list[Scenario], typed: Sequence[str], whole: list[Scenario]
) -> list[Scenario]:
    """The scenarios that --point picks. `whole` has every point, with any that options left out."""
    is_wanted = read_points(typed, (swept for each in whole for swept in each.swept_keys))
    return [scenario for scenario in scenarios if is_wanted(scenario.swept_keys)]


def read_points(
    typed: Sequence[str], every: Iterable[SweptKey]
) -> Callable[[Iterable[SweptKey]], bool]:
    """Reads --point, and gives the test of whether it picks a scenario with some swept keys.

    Values of one key add up; a scenario without the key stays.
    """
    known = {f"{swept.key}={swept.label}": swept for swept in every}
    wanted = defaultdict[str, set[str]](set)
    for text in typed:
        alike = [name for name in known if _squeezed(name) == _squeezed(text)]
        if not (found := [text] if text in known else alike):
            choices = f"Choose among: {', '.join(known)}" if known else "None has a [sweep]"
            raise UsageError(f"--point: the scenarios have no point {text!r}. {choices}.")
        for swept in (known[name] for name in found):
            wanted[swept.key].add(swept.label)
    return lambda keys: all(s.label in wanted[s.key] for s in keys if s.key in wanted)


def _squeezed(text: str) -> tuple[str, str]:
    """A point without case or spaces. A dash in its value stays, since "2-5s" is not "25s"."""
    key, _, value = text.partition("=")
    return fold(key), "".join(value.casefold().split())


def _load_all(names: Sequence[str | Scenario]) -> list[Scenario]:
    scenarios: dict[str, Scenario] = {}
    for name in names:
        scenario = load(name) if isinstance(name, str) else name
        first = scenarios.setdefault(scenario.name, scenario)
        if first.source != scenario.source:
            one, other = (each.argument or "a dict" for each in (first, scenario))
            raise UsageError(
                f"{one} and {other} are both called {scenario.name!r}, "
                "so their results could not be told apart. Rename one."
            )
    return list(scenarios.values())
