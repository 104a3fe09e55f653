"""The key `loss_burst`, from the file to a run."""

from dataclasses import replace

import pytest

from chaoslab.config.errors import ConfigError
from chaoslab.scenario.describe import assumptions, describe_fault
from chaoslab.scenario.load import parse
from chaoslab.scenario.write import write_scenario
from lab_runs import play

NETWORK = '[network]\nloss = "30%"\n'
FAULT = '[[faults]]\nkind = "network"\n'
BURST = 'loss_burst = "200ms"\n'


def read(text):
    return parse(f'duration = "1m"\n{text}', "trial")


def test_it_is_described_and_written_back():
    scenario = read(f'{NETWORK}{BURST}{FAULT}loss_burst = "2s"')
    network = assumptions(scenario)["network"][1]
    assert "30% packet loss each way; in bursts of 200 ms on average" in network
    assert describe_fault(scenario.faults[0]).endswith("any loss comes in bursts of 2 s on average")
    assert replace(parse(write_scenario(scenario), "trial"), source=scenario.source) == scenario


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"[network]\n{BURST}", r"in \[network\]: it shapes packet loss"),
        (FAULT + BURST, "number 1: it shapes packet loss"),
        (f'{NETWORK}{FAULT}{BURST}loss = "100%"', "number 1: it shapes packet loss"),
        (f'[network]\n{BURST}[sweep]\nnetwork.rtt = ["1s", "2s"]', "it shapes packet loss"),
        (f'{NETWORK}loss_burst = "1ms"', "at least 10 ms"),
        (f'{NETWORK}burst = "1s"', 'Did you mean "loss_burst"'),
        (f'{NETWORK}[[faults]]\nkind = "offline"\n{BURST}', 'only a "network" fault'),
    ],
)
def test_mistakes_are_refused(text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_a_sweep_may_pass_through_no_loss_and_no_bursts():
    sweep = '[sweep]\nnetwork.loss = ["0%", "10%"]\nnetwork.loss_burst = [false, "1s"]'
    assert [point.network.loss_burst for point in read(sweep).points] == [None, 1, None, 1]


@pytest.mark.parametrize(
    "conditions",
    [
        NETWORK + "{burst}",
        NETWORK + FAULT + 'rtt = "100ms"\n{burst}',
        "[network]\n{burst}" + FAULT + 'loss = "30%"',
    ],
)
def test_spells_longer_than_the_run_cut_off_their_share_of_devices(conditions):
    def shown(burst):
        top = 'duration = "50s"\n[devices]\ncount = 60\nstart = "1s"\n[job]\nprogress_events = 0\n'
        return play(top + conditions.format(burst=burst))["shown"]

    assert 32 <= shown('loss_burst = "1 day"\n') <= 50 < shown("")
