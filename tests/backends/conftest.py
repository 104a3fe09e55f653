import pytest

from backend_needs import ALL, OUTSIDE, needs_backend


@pytest.fixture(scope="module", params=ALL)
def backend(request):
    return needs_backend(request.param)


@pytest.fixture(params=OUTSIDE)
def outside(request):
    return needs_backend(request.param)
