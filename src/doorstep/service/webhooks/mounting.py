"""Adding webhooks to a server."""

from fastapi import FastAPI
from prometheus_client import Counter

from doorstep.service.api.webhooks import provider_routes
from doorstep.service.upkeep import Chore
from doorstep.service.webhooks.backlog import BacklogGauges
from doorstep.service.webhooks.settings import Webhooks


def mount_webhooks(app: FastAPI, webhooks: Webhooks) -> list[Chore]:
    """Adds the providers' routes and the metrics. Returns a chore for each address, so that none waits for another."""
    tracker, metrics = app.state.tracker, app.state.metrics
    metrics.registry.register(BacklogGauges(tracker.store))
    app.include_router(provider_routes(tracker, metrics, webhooks.secrets))
    if not webhooks.addresses:
        return []
    from doorstep.service.webhooks.sending import Sender

    labels = ["destination", "outcome"]
    attempts = Counter("doorstep_webhook_attempts", "Webhooks posted", labels, registry=metrics.registry)
    return [Sender(tracker.store, address, attempts).chore for address in webhooks.addresses]
