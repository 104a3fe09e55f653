import pytest

from lab_runs import markers_of_current_test


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Before any fixture, since one of module scope cannot see the markers of a test."""
    markers_of_current_test.clear()
    markers_of_current_test.update(marker.name for marker in item.iter_markers())
