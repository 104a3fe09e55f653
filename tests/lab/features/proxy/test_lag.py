"""A proxy that falls behind its clock can neither fail a prompt app nor pass a slow one."""

import json
import signal
import time
from contextlib import closing, contextmanager

import pytest

from lab.features.proxy.running import scenario, until

pytestmark = pytest.mark.wall_clock


@pytest.fixture
def proxy(start, shop):
    """One that has seen its only job end. The person's patience is 2 s."""
    proxy = start(scenario(patience="2s"))
    proxy.submit()
    shop.finished.set()
    until(lambda: "has completed" in proxy.log)
    return proxy


@contextmanager
def stalled(proxy, seconds):
    proxy.process.send_signal(signal.SIGSTOP)
    yield
    time.sleep(seconds)
    proxy.process.send_signal(signal.SIGCONT)


def assert_lag_is_in_doubt(result):
    assert result["verdict"] == "inconclusive"
    assert any("fell behind its clock" in doubt for doubt in result["doubts"])


def test_a_result_that_the_proxy_held_up_is_no_failure(proxy):
    with closing(proxy.connect()) as app:
        with stalled(proxy, 2.5):
            app.request("GET", "/orders/order-1")
        app.getresponse().read()
    assert (proxy.stop(), proxy.metrics["late"]) == (3, 1)
    assert_lag_is_in_doubt(proxy.result)


def test_a_fault_that_healed_late_excuses_no_slow_app(proxy):
    proxy.fire("offline", **{"for": "500ms"})
    with stalled(proxy, 3):
        pass  # the app lets the patience run out, well after the fault was to end
    until(lambda: "offline is over" in proxy.log)
    proxy.ask("GET", "/orders/order-1")
    assert proxy.stop() == 3
    assert_lag_is_in_doubt(proxy.result)


def test_a_lag_that_lasts_until_the_proxy_stops_counts(proxy):
    with stalled(proxy, 2.5):
        proxy.process.terminate()
    assert proxy.wait() == 3
    assert_lag_is_in_doubt(proxy.result)


def test_a_lag_that_lasts_until_the_control_url_is_asked_is_in_its_answer(proxy):
    with closing(proxy.connect(proxy.control_url)) as test:
        with stalled(proxy, 2.5):
            test.request("POST", "/seen")
        assert_lag_is_in_doubt(json.load(test.getresponse()))
