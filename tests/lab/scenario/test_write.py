"""A scenario written as a file."""

from dataclasses import replace

import pytest

from chaoslab.scenario.load import built_in_names, load, parse
from chaoslab.scenario.write import write_scenario


@pytest.mark.parametrize("name", built_in_names())
def test_a_written_scenario_reads_back_the_same(name):
    whole = load(name)
    for scenario in whole.points or [whole]:
        written = parse(write_scenario(scenario), name)
        alike = {"name": scenario.name, "source": scenario.source, "point": scenario.point}
        assert replace(written, **alike) == scenario
