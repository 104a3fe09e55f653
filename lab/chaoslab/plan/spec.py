"""One run to make: a scenario, a strategy, an engine and a seed."""

import shlex
import sys
from dataclasses import dataclass, replace

import msgspec

from chaoslab.config.errors import listed, show
from chaoslab.config.spelling import find
from chaoslab.config.times import Range
from chaoslab.errors import UsageError
from chaoslab.faults.record import SERVER
from chaoslab.plan.timers import timer_conflicts
from chaoslab.plan.without_effect import keys_without_effect
from chaoslab.scenario.client import ClientModule
from chaoslab.scenario.describe import assumptions, describe_fault, preset_limits
from chaoslab.scenario.flaws import FLAWS
from chaoslab.scenario.model import STACK_KEYS, Engine, Expect, Scenario
from chaoslab.scenario.write import changed_keys
from chaoslab.target_file.api import TargetApi
from chaoslab.target_file.load import remote_origins
from chaoslab.target_file.model import Preflight, Target
from chaoslab_clients.api import JobApi
from chaoslab_clients.follower import Transport
from chaoslab_clients.presets import LIBRARIES
from chaoslab_clients.reference_api import ReferenceApi
from chaoslab_clients.stacks import PLAIN, Stack
from chaoslab_clients.strategy import Strategy, describe
from chaoslab_reports.history.events import (
    FORMAT,
    ClientStack,
    DeviceKind,
    Expectation,
    RunStarted,
    SafeguardTrial,
    StoredSettings,
)

_REAL_NGINX = "nginx {} did the buffering, idle timeouts and WebSocket upgrades, not the model"
_OWN_CLIENT = (
    "Own clients",
    "the lab sees their requests and what they say that they show, but not their timers or "
    "safeguards; their connections have no TCP keep-alives",
)


@dataclass(frozen=True)
class RunSpec:
    """All that decides one run, and so its first event and the command that replays it."""

    scenario: Scenario
    strategy_name: str
    engine: Engine = "sim"
    seed: int = 1
    target: Target | None = None  # in place of the reference server
    salt: str = ""  # with a target: makes this run's keys new to it
    preflight: Preflight | None = None  # with a target: how one job went without faults
    trial: SafeguardTrial | None = None
    nginx: str = ""  # the version of the real nginx that stands in for the gateway's model of it
    moved: bool = False  # to another back end than the scenario's file names
    # With a target: it ends once a result is missed, and does not wait to see if that comes late.
    stops_at_patience: bool = False

    def api_of(self, device: int) -> JobApi:
        """The API that a device calls. Each has an account of its own."""
        if self.target is None:
            return ReferenceApi(f"Bearer device-{device}")
        refuses_html = self.preflight is not None and self.preflight.never_html
        return TargetApi(self.target, self.salt, device, refuses_html=refuses_html, tagged=True)

    @property
    def server_flaws(self) -> tuple[str, ...]:
        return self.scenario.server_flaws.get(self.strategy_name, ())

    @property
    def strategy(self) -> Strategy | ClientModule:
        return self.scenario.strategies[self.strategy_name]

    @property
    def client(self) -> ClientModule | None:
        """The user's own client, if that is the strategy. A real app's run has no strategy."""
        strategy = self.scenario.strategies.get(self.strategy_name)
        return strategy if isinstance(strategy, ClientModule) else None

    @property
    def transports(self) -> list[Transport]:
        """Those that the strategy is known to use."""
        return [] if isinstance(self.strategy, ClientModule) else self.strategy.transports

    def require_model(self) -> Strategy:
        """The strategy of the lab's own app, for a part that cannot do with a user's client."""
        if isinstance(self.strategy, ClientModule):
            raise UsageError(
                f"{self.scenario.origin}: the strategy {self.strategy_name!r} is a `client` "
                "module, which runs only on the `sim` engine: against the lab's server, or a "
                "target with `app`. Leave it out with --strategy, or test it on real sockets with "
                "`chaoslab proxy`."
            )
        return self.strategy

    def stack_of(self, kind: DeviceKind) -> Stack:
        """What is modelled beneath the app on that kind of device."""
        return PLAIN if self.client else self.scenario.devices.stack_of(kind)

    @property
    def stacks(self) -> dict[DeviceKind, Stack]:
        """The stack of each kind of device that the run has."""
        return self.scenario.devices.stacks()

    @property
    def apps_leave(self) -> bool:
        """Whether a fault keeps an app from asking about its job for a time."""
        return any(fault.type.takes_app_away for fault in self.scenario.faults)

    @property
    def kills_target(self) -> bool:
        """Whether a fault kills a server that other runs would be using too."""
        shared = self.target is not None and not self.target.app
        return shared and any(f.type.hits is SERVER for f in self.scenario.faults)

    @property
    def runs_users_code(self) -> bool:
        """Whether it has a guest: a user's own code on the virtual clock."""
        return bool(self.client or (self.target and self.target.app))

    def lasting(self, job_s: float) -> "RunSpec":
        """The run with jobs planned to take that long, which spaces a device's operations."""
        job = replace(self.scenario.job, duration=Range.exactly(job_s))
        return replace(self, scenario=replace(self.scenario, job=job))

    def against(self, target: Target, preflight: Preflight, salt: str) -> "RunSpec":
        return replace(self.lasting(preflight.took), target=target, preflight=preflight, salt=salt)

    def _expectations(self) -> tuple[tuple[Expectation, ...], tuple[Expectation, ...]]:
        """This strategy's expectations: those that apply, and those that are skipped.

        Those are for another engine or more devices. One for other stacks is neither.
        """
        applying: list[Expectation] = []
        skipped: list[Expectation] = []
        for each in self._own_expects():
            if each.is_for_stacks_of(self.scenario):
                unmet = each.unmet_by(self.scenario, self.engine)
                (skipped if unmet else applying).append(each.expectation)
        return tuple(applying), tuple(skipped)

    def _own_expects(self) -> list[Expect]:
        name = self.strategy_name
        return [e for e in self.scenario.expect if name in e.strategies or not e.strategies]

    def _all_skipped(self) -> list[str]:
        """A note if the file has expectations for this strategy, and the run is judged by none."""
        unmet = [each.unmet_by(self.scenario, self.engine) for each in self._own_expects()]
        if not unmet or not all(unmet):
            return []
        needs = dict.fromkeys(
            " with ".join(f"`{key} = {show(value)}`" for key, value in each.items())
            for each in unmet
        )
        return [
            f"every expectation for `{self.strategy_name}` was skipped, "
            f"being only for {listed(list(needs))}"
        ]

    def replay_command(self) -> str:
        scenario = self.scenario
        words = ["chaoslab", "run", scenario.argument, "--strategy", self.strategy_name]
        for swept in scenario.swept_keys:
            words += ["--point", f"{swept.key}={swept.label}"]
        words += ["--seed", str(self.seed), "--devices", str(scenario.devices.count)]
        for key, value in scenario.stack_keys.items():
            words += [f"--{key}", value] if key in scenario.replaced else []
        if self.target:
            words += ["--target", self.target.argument]
            words += ["--allow-remote"] if remote_origins(self.target) else []
        elif self.engine != "sim":
            words += ["--engine", self.engine]
        words += ["--nginx"] if self.nginx else []
        words += ["--backend", scenario.server.workers] if self.moved else []
        return shlex.join(words)

    def settings(self, *, on_target: bool) -> StoredSettings:
        """How the run is set up, as its history stores that, for a baseline to be compared by.

        Defaults are left out, so that a key which is added later does not part old runs from new.
        """
        keys = changed_keys(self.scenario, self.strategy_name)
        unused = ("job.", "server.") if on_target else ()
        keys = {key: value for key, value in keys.items() if not key.startswith(unused)}
        for apart in ("server.workers", *(f"{table}.{key}" for key, table in STACK_KEYS.items())):
            keys.pop(apart, None)  # an option can change it, and the history has it apart
        keys |= {"nginx": self.nginx} if self.nginx else {}
        return msgspec.json.decode(msgspec.json.encode(keys), type=StoredSettings)

    def _safeguards_on(self, stack: Stack) -> dict[str, bool]:
        """Whether each safeguard is on, of those known to act on that stack in this run."""
        strategy, target = self.strategy, self.target
        if isinstance(strategy, ClientModule):
            return {}
        transport = strategy.transports[0]
        on = {"retries": strategy.retries is None, "persist": strategy.persist}
        on["retry_on"] = strategy.retry_on == "any"
        on["follow_retries"] = strategy.follow_retries is None
        on["request_timeout"] = strategy.request_timeout is not None
        if target is None or target.submit.has_key:
            on["idempotency_key"] = strategy.idempotency_key
            on["key_scope"] = strategy.key_scope == "operation"
        if target is None:
            on["lookup_after"] = strategy.lookup_after is not None
        if not transport.polls:
            on["reconcile"] = strategy.reconcile
        if transport.subscribes:
            on["watchdog"] = strategy.watchdog is not None
            on["resume"] = strategy.resume
        if transport.event_source:  # it is the app's own reconnecting that is the safeguard
            on["browser_reconnect"] = not strategy.leaves_reconnecting_to(stack)
        on |= {"fresh_connection": strategy.fresh_connection, "ping": bool(strategy.ping)}
        with_both = replace(strategy, fresh_connection=True, ping=1.0)
        idle = with_both.keys_without_effect(stack, self.scenario.network.http)
        return {key: value for key, value in on.items() if key not in idle}

    def first_event(self) -> RunStarted:
        scenario = self.scenario
        kinds = {fault.kind: fault.type for fault in scenario.faults}
        expectations, skipped = self._expectations()
        flaws = [f"the server {FLAWS[flaw].words}" for flaw in self.server_flaws]
        unused = ("job", "server") if self.target else ()
        assumed = [pair for subject, pair in assumptions(scenario).items() if subject not in unused]
        assumed += [kind.assumption for kind in kinds.values() if kind.assumption]
        assumed += [_OWN_CLIENT] * bool(self.client)
        assumed += preset_limits(scenario, self.strategy_name)
        if self.nginx:
            capped = "; the model in front of it did `stream_cap`" * bool(scenario.proxy.stream_cap)
            assumed.append(("Real nginx", _REAL_NGINX.format(self.nginx) + capped))
        found = keys_without_effect(scenario, self.strategy_name, on_target=bool(self.target))
        idle = list(dict.fromkeys(found))
        assumed += [("No effect", str(each)) for each in idle]
        notes = [str(each) for each in idle if each.chosen] + self._all_skipped()
        name = self.strategy_name
        hides = find(name, LIBRARIES) if name in scenario.own_strategies else None
        if hides and not scenario.states(f"strategies.{name}.base"):
            notes.append(
                f'the file\'s own `{name}` is not the preset, unless it has base = "{hides}"'
            )
        conflicts = timer_conflicts(scenario, self.strategy_name, on_target=bool(self.target))
        strategy, client = self.strategy, self.client.file.name if self.client else ""
        words = describe(strategy) if isinstance(strategy, Strategy) else f"the code in {client}"
        return RunStarted(
            at=0.0,
            format=FORMAT,
            scenario=scenario.name,
            strategy=self.strategy_name,
            engine=self.engine,
            seed=self.seed,
            duration=scenario.duration,
            patience=scenario.patience,
            patience_after_faults=scenario.patience_after_faults,
            draws_shared_fault=scenario.draws_shared_fault,
            on_target=self.target is not None,
            operation_prefix=TargetApi(self.target, self.salt).name_of("") if self.target else "",
            devices=scenario.devices.kinds(),
            capacity=scenario.proxy.capacity,
            faults=tuple(describe_fault(fault) for fault in scenario.faults),
            fault_traits={name: kind.traits for name, kind in kinds.items()},
            attributes_refusals=True,
            expectations=expectations,
            skipped=skipped,
            jobs_succeed=self.preflight is not None and self.preflight.state == "completed",
            has_executions=self.target is not None and self.target.executions is not None,
            has_status=self.target is None or "status" in self.target.routes,
            harmless_repeats=self.target is not None and self.target.submit.harmless_repeats,
            limitations=(*(self.preflight.notes if self.preflight else ()), *notes),
            warnings=tuple(each.words(swept=bool(scenario.point)) for each in conflicts),
            description=scenario.description,
            strategy_description="; ".join([words, *flaws]),
            two_way=scenario.messages.every is not None,
            settings=self.settings(on_target=self.target is not None),
            point=scenario.point,
            trial=self.trial,
            # A default is left out of the file by identity, which pickling loses.
            backend=sys.intern(scenario.server.workers),
            steps=scenario.job.steps if scenario.keeps_ledger else 0,
            assumptions=tuple(assumed),
            protocols=(scenario.network.http,),
            asked_protocol=scenario.asked_http if client else None,
            client=client,
            stacks={kind: ClientStack(each.name, each.words) for kind, each in self.stacks.items()},
            safeguards={kind: self._safeguards_on(each) for kind, each in self.stacks.items()},
        )
