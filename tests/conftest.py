import signal

import pytest

from lab_runs import markers_of_current_test


def pytest_configure():
    """Lets tests send Ctrl-C, which a shell makes a job in the background ignore."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Before any fixture, since one of module scope cannot see the markers of a test."""
    markers_of_current_test.clear()
    markers_of_current_test.update(marker.name for marker in item.iter_markers())


def pytest_make_parametrize_id(val, argname):
    """Keeps bytes out of tests' names: gzip's hold the time, and workers must agree on names."""
    return argname if isinstance(val, bytes) else None
