"""The ledgers of a `verify`: one file on sockets, and what the app prints on the virtual clock."""

import os
import re
from collections.abc import Iterable
from unittest import mock

from chaoslab.errors import LabError
from chaoslab.features.check.runner import run_probes
from chaoslab.systems.target.against import run_against
from chaoslab.systems.target.app import running_app
from chaoslab.target_file.load import load_target
from chaoslab_reports.analysis.verification import ProbeRecord
from chaoslab_reports.history.events import Event, Logged

from .audit import Ledger, read_ledger
from .servers import LEDGER, Finished


def ledger_on_disk(finished: Finished) -> Ledger:
    return read_ledger(finished.target.with_name(LEDGER).read_text("utf-8"))


def printed_ledger(events: Iterable[Event]) -> Ledger:
    printed = "\n".join(event.text for event in events if isinstance(event, Logged))
    return read_ledger("\n".join(re.findall(r"(?m)^ledger: (.*)", printed)))


def ledger_of_probes(finished: Finished, probes: Iterable[ProbeRecord]) -> Ledger:
    """Probes an app again, since `verify` keeps none of what it printed meanwhile."""
    with mock.patch.dict(os.environ, finished.settings):
        target = load_target(str(finished.target))

        async def probe() -> Ledger:
            again = {each.id: each.result.verdict for each in (await run_probes(target)).probes}
            if differing := [each.id for each in probes if again[each.id] != each.verdict]:
                raise LabError(f"{target.argument}: a second try of {differing} ended otherwise.")
            return printed_ledger(running_app().printed)

        return run_against(target, probe)
