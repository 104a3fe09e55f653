"""The shop of examples/apps, as it is or with one flaw put into its source."""

from pathlib import Path

SHOP = Path(__file__).parents[1] / "examples" / "apps" / "shop"

_SNAPSHOT_FIRST = """
async def follow(order_id, sent):
    async with db.execute("SELECT step FROM orders WHERE id = ?", [order_id]) as cursor:
        (step,) = await cursor.fetchone()
    queue = asyncio.Queue()
    listeners[order_id].add(queue)
    try:
        while True:
            while sent < step:
                sent += 1
                yield f"id: {sent}\\ndata: {json.dumps(document(order_id, sent))}\\n\\n"
            if sent == STEPS:
                return
            yield "event: heartbeat\\ndata: {}\\n\\n"
            with suppress(TimeoutError):
                step = await asyncio.wait_for(queue.get(), 10)
    finally:
        listeners[order_id].discard(queue)


@app.get("/orders/{order_id}/events")"""

# What to replace in the source. The only gap in each race is a call to the database.
FLAWS = {
    "key-race": {
        "key TEXT UNIQUE": "key TEXT",
        "    if await change(insert,": (
            '    known = await select("SELECT id FROM orders WHERE key = ?", key)\n'
            "    if not known and await change(insert,"
        ),
    },
    "lost-end": {'\n@app.get("/orders/{order_id}/events")': _SNAPSHOT_FIRST},
    "short-key": {"KEY_LIFETIME_S = 7 * 24 * 3600": "KEY_LIFETIME_S = 3600"},
    "lost-state": {'DATABASE = "shop.db"': 'DATABASE = ":memory:"'},
}


def write_shop(folder, flaw=None, keys=""):
    """Copies the shop into a folder, and gives its target file. `keys` go at the file's top."""
    source = (SHOP / "shop.py").read_text()
    for sound, flawed in FLAWS[flaw].items() if flaw else ():
        assert source.count(sound) == 1, sound
        source = source.replace(sound, flawed)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "shop.py").write_text(source)
    (folder / "target.toml").write_text(f"{keys}\n{(SHOP / 'target.toml').read_text()}")
    return folder / "target.toml"
