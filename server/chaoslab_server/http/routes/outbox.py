"""Where a back end's relay asks for jobs. It signs the request as it does a webhook."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

from pydantic import Field
from quart import Quart, Response, request

from chaoslab_server.http.documents import json_response
from chaoslab_server.http.inputs import Model, Strict, read_body, read_model, read_object
from chaoslab_server.jobs.outbox import Outbox
from chaoslab_server.signatures import verify_webhook


class _Cursor(Strict):
    after: int = Field(ge=0, lt=2**63)
    job: str | None = None  # the one that the relay found at `after`


class _Named(Strict):
    job: str


@dataclass(frozen=True)
class OutboxRoutes:
    outbox: Outbox
    worker_secret: str
    now: Callable[[], float]

    def register(self, app: Quart) -> None:
        app.post("/outbox")(self.offer)
        app.post("/outbox/ended")(self.ended)

    async def offer(self) -> Response:
        cursor = await self._read(_Cursor)
        after = self.outbox.position(cursor.after, cursor.job)
        page = await self.outbox.page(after)
        recipes = [asdict(recipe) for recipe in page.values()]
        return json_response({"recipes": recipes, "next": max(page, default=after)})

    async def ended(self) -> Response:
        return json_response({"ended": self.outbox.has_ended((await self._read(_Named)).job)})

    async def _read(self, model: type[Model]) -> Model:
        body = await read_body()
        verify_webhook(self.worker_secret, request.headers, body, self.now())
        return read_model(model, read_object(body, '{"after": 0}'))
