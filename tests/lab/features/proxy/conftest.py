from contextlib import closing

import pytest

from lab.features.proxy.running import Proxy, scenario
from lab.features.proxy.shop import TARGET, Shop


@pytest.fixture
def shop():
    with closing(Shop()) as server:
        yield server


@pytest.fixture
def start(shop, tmp_path):
    started = []

    def start(text=None, target=None, **options):
        target = target or TARGET.format(url=shop.url)
        folder = tmp_path / f"proxy-{len(started)}"
        started.append(Proxy(folder, target, text or scenario(), **options))
        return started[-1]

    yield start
    for proxy in started:
        proxy.kill()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """For tests that leave no fault behind."""
    with closing(Shop()) as shop:
        proxy = Proxy(
            tmp_path_factory.mktemp("shared") / "proxy", TARGET.format(url=shop.url), scenario()
        )
        proxy.shop = shop
        yield proxy
        proxy.kill()
