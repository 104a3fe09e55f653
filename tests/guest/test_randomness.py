"""One seed gives one run, and another seed another."""

DRAWS = """
import os, random, secrets, tempfile, uuid
result = [
    random.random(), random.randrange(10**12), random.gauss(), random.Random().random(),
    random.SystemRandom().random(), os.urandom(8), secrets.token_hex(), str(uuid.uuid4()),
    str(uuid.uuid1()), os.path.basename(tempfile.mkdtemp()), os.getpid(),
]
os.kill(os.getpid(), 0)
"""


def test_every_source_follows_the_seed(evaluate):
    first, again, other = (
        evaluate(DRAWS, seed=seed, folder=folder) for folder, seed in ("a1", "b1", "c2")
    )
    assert first == again
    assert [mine for mine, theirs in zip(first, other, strict=True) if mine == theirs] == []


def test_an_apps_own_seed_gives_what_it_gives_anywhere(evaluate):
    source = "import random; random.seed(7); result = [random.random(), random.Random(7).random()]"
    assert evaluate(source) == [0.32383276483316237] * 2


def test_the_order_of_a_set_does_not_depend_on_addresses(serve):
    source = """
    import anyio, asyncio, dataclasses, random

    class Subscriber: ...
    class Name(Subscriber, str): ...

    @dataclasses.dataclass(frozen=True)
    class Key:
        value: int

    EARLY = Subscriber()
    KEPT = {EARLY}

    async def app(scope, receive, send):
        assert EARLY in KEPT and "a" in {Name("a")} and Key(1) in {Key(1)}
        loop = asyncio.get_running_loop()
        for make in (
            Subscriber, asyncio.Queue, asyncio.Event, anyio.Event, asyncio.Future,
            loop.create_future, lambda: loop.create_task(asyncio.sleep(0)),
            lambda: asyncio.gather(asyncio.sleep(0)),
        ):
            padded = [(make(), list(map(bytes, random.sample(range(300), 99)))) for _ in range(30)]
            made = [each for each, _ in padded]
            print([made.index(each) for each in set(made)])
        assert isinstance(asyncio.current_task(), asyncio.Future)
    """
    first, second = (serve(source, seed=seed).output for seed in "12")
    assert first == second
    assert len(first.splitlines()) == 8
