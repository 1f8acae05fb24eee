"""Every use of Prefect beyond its documented interface. Check these when raising its bound."""

from typing import Any

FILE_LEASES = "prefect.server.concurrency.lease_storage.filesystem"


def send_queued_records() -> None:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()


def server_app(*, with_services: bool) -> Any:
    """The server as an ASGI application. Its services include the scheduler."""
    from prefect.server.api.server import create_app

    return create_app(ephemeral=not with_services, final=True)
