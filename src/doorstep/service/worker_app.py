"""A worker as a process: it runs among the chores, and answers only to those who watch it."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing

from fastapi import FastAPI

from doorstep.service.api import health
from doorstep.service.api.access import Keys
from doorstep.service.api.bodies import reply
from doorstep.service.store import Unavailable
from doorstep.service.stream import dead_letters
from doorstep.service.stream.broker import Broker
from doorstep.service.stream.worker import Worker
from doorstep.service.telemetry import QUIET, Metrics
from doorstep.service.tracker import Tracker
from doorstep.service.upkeep import Chore, Upkeep
from doorstep.service.webhooks.backlog import BacklogGauges

log = logging.getLogger("doorstep")


def create_worker_app(
    tracker: Tracker, broker: Broker, keys: Keys, *, chores: Sequence[Chore], batch: int, retention_days: float | None
) -> FastAPI:
    metrics = Metrics(tracker)
    metrics.registry.register(BacklogGauges(tracker.store))
    worker = Worker(tracker, broker, metrics, batch=batch)

    def work() -> bool:
        # It does its own waiting, on the broker.
        worker.step()
        return True

    own = [Chore("stream", work, rest_ratio=0)]
    if retention_days is not None:
        own.append(Chore("dead letters", lambda: dead_letters.expire(tracker.store, retention_days), pause_s=600))
    upkeep = Upkeep([*own, *chores])

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with closing(tracker.store), worker, upkeep:
            yield
        log.info("Stopped")

    app = FastAPI(lifespan=lifespan, openapi_url=None, telemetry=QUIET)
    away = {"status": "failing", "detail": "The database cannot be used just now."}
    app.add_exception_handler(Unavailable, lambda *_: reply(away, 503))
    app.state.tracker, app.state.keys, app.state.metrics, app.state.upkeep = tracker, keys, metrics, upkeep
    app.include_router(health.public)
    app.include_router(health.router)
    return app
