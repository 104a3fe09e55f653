"""Times, shares and bandwidths as people write them."""

import math
from collections.abc import Callable

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chaoslab.config.errors import Unexpected
from chaoslab.config.quantities import read_bandwidth, read_count, read_share
from chaoslab.config.times import read_range, read_time, write_time


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        ("30s", 30),
        (" 30 S ", 30),
        ("30\xa0s", 30),
        ("2 min", 120),
        ("2 minutes", 120),
        ("1h30m", 5400),
        ("1 h 30 min", 5400),
        ("1.5h", 5400),
        ("1.1h", 3960),
        ("100ms", 0.1),
        (".5s", 0.5),
        ("1 day", 86400),
        (0, 0),
        ("0", 0),
    ],
)
def test_times(typed: object, seconds: float) -> None:
    assert read_time(typed) == seconds
    assert read_range(typed) == (seconds, seconds)


@pytest.mark.parametrize(
    "typed",
    ["0s..10s", "0 .. 10 s", "0..10s", "0-10s", "0s\u201310s", "0s - 10000ms", "0 to 10 seconds"],
)
def test_ranges(typed: str) -> None:
    assert read_range(typed) == (0, 10)


def test_a_range_lends_its_unit_to_the_low_end() -> None:
    assert read_range("2..3m") == (120, 180)
    assert read_range("0.5..1.5s") == (0.5, 1.5)
    assert read_range("0..1h30m") == (0, 5400)


@pytest.mark.parametrize(
    "typed",
    [
        *("1.2.3s", "1:30", "1,5s", "1h30", "10s 20s", "30m1h", "1e3s", "1 000s", "5 months", ""),
        *("-5s", "5s--3s", "1...5s", "20s..30", "20..30", "30s..20s", "1..1h30m", "1s..2s..3s"),
    ],
)
def test_times_that_could_be_misread_are_refused(typed: str) -> None:
    with pytest.raises(Unexpected):
        read_range(typed)


@pytest.mark.parametrize(
    ("typed", "share"),
    [("30%", 0.3), ("30 %", 0.3), (0.3, 0.3), ("0.3", 0.3), ("0.5%", 0.005), (1.0, 1), (0, 0)],
)
def test_shares(typed: object, share: float) -> None:
    assert read_share(typed) == share


@pytest.mark.parametrize(
    ("typed", "bits"),
    [
        ("1 Mbit/s", 1e6),
        ("1mbit", 1e6),
        ("500kbps", 5e5),
        ("2 mbps", 2e6),
        ("1.5 Mb/s", 1.5e6),
        ("64 kB/s", 512e3),
        ("64 KBps", 512e3),
        ("1 KiB/s", 8192),
        ("2 megabytes per second", 16e6),
        ("9600 bps", 9600),
    ],
)
def test_bandwidths(typed: str, bits: float) -> None:
    assert read_bandwidth(typed) == bits


@pytest.mark.parametrize(
    ("read", "typed", "advice"),
    [
        (read_time, 100, '"100s" or "100ms"'),
        (read_time, "1s..2s", "takes no range"),
        (read_time, "3 minuts", 'Did you mean "minutes"'),
        (read_share, 30, '"30%" or 0.3'),
        (read_share, 1.5, '"1.5%" or 0.015'),
        (read_share, 1, '"1%" or "100%"'),
        (read_share, "1", '"1%" or "100%"'),
        (read_share, "130%", "0% to 100%"),
        (read_share, "0,3", "without commas"),
        (read_bandwidth, "1 mb/s", '"1 Mbit/s" or "1 MB/s"'),
        (read_bandwidth, "500 KBPS", '"500 kbit/s" or "500 kB/s"'),
        (read_bandwidth, "1 MB", "with its unit"),
        (read_bandwidth, 1000, "with its unit"),
    ],
)
def test_a_refusal_shows_what_to_write(
    read: Callable[[object], float], typed: object, advice: str
) -> None:
    with pytest.raises(Unexpected, match=advice):
        read(typed)


@pytest.mark.parametrize("typed", [math.nan, math.inf, -1, -0.5, True, False, 10**400, [], {}])
def test_what_is_no_amount_is_refused_everywhere(typed: object) -> None:
    for read in (read_time, read_range, read_share, read_bandwidth):
        with pytest.raises(Unexpected):
            read(typed)
    with pytest.raises(Unexpected):
        read_count(typed, 0, 10)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 7 * 86_400_000))
def test_a_written_time_reads_back(milliseconds: int) -> None:
    assert read_time(write_time(milliseconds / 1000)) == milliseconds / 1000
