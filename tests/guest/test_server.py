FASTAPI = """
import asyncio, time
from fastapi import FastAPI

app = FastAPI()

@app.get("/slow")
async def slow():
    await asyncio.sleep(86400)
    return time.monotonic()
"""


def test_fastapi(serve):
    assert serve(FASTAPI).json("/slow") == 86400
