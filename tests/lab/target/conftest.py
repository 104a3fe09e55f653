import pytest

from shaped_api import shaped_api


@pytest.fixture(scope="package")
def environment():
    with shaped_api() as variables:
        yield variables
