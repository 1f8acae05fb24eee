"""Reach the user's Prefect server, or run one on loopback for as long as this process lives."""

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress

from prefect.settings import get_current_settings, temporary_settings

from . import telemetry
from .prefect_internals import FILE_LEASES, send_queued_records, server_app

LOOPBACK = "127.0.0.1"


@contextmanager
def prefect_server(
    *, scheduler: bool = False, meanwhile: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Flows called in the block report to a server that answers.

    Args:
        scheduler: A server that is started here also schedules runs and serves the UI.
        meanwhile: Work to do in the seconds that a server takes to start.
    """
    telemetry.opt_out()
    with nullcontext() if get_current_settings().api.url else _embedded_server(scheduler):
        meanwhile()
        _wait_for_answer()
        try:
            yield
        finally:
            send_queued_records()


@contextmanager
def _embedded_server(scheduler: bool) -> Iterator[None]:
    # Prefect's own embedded server has no scheduler, blocks while it starts, and is hit by
    # Ctrl-C before the flow can record how it ended.
    with _listen(get_current_settings().server.api.port if scheduler else 0) as listener:
        origin = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        settings = {
            "PREFECT_UI_ENABLED": str(scheduler),
            # By default the UI copies its files into site-packages, which may be read-only.
            "PREFECT_UI_STATIC_DIRECTORY": str(get_current_settings().home / "ui"),
            "PREFECT_UI_API_URL": f"{origin}/api",
            # By default any web page could call the API, which can run code.
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
            # Kept in memory, the lease of a run that died with the server would never expire.
            "PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE": FILE_LEASES,
        }
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    try:
        with temporary_settings({"api.url": f"{origin}/api", "ui_url": origin}):
            yield
    finally:
        with suppress(subprocess.TimeoutExpired):
            server.communicate(timeout=5)
        server.kill()
        server.wait()


def _listen(port: int) -> socket.socket:
    """Requests queue on this socket until the server is ready, so nothing has to poll."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError:
        return socket.create_server((LOOPBACK, 0))


def _wait_for_answer() -> None:
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if fault := client.api_healthcheck():
            address = client.api_url.netloc.decode()
            raise ConnectionError(
                f"the Prefect server at {address} does not answer ({type(fault).__name__})"
            )


def _serve_until_parent_is_gone(listener: socket.socket) -> None:
    import uvicorn

    app = server_app(with_services=get_current_settings().server.ui.enabled)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))

    def watch_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # The pipe closes even if the parent is killed.
        server.should_exit = True

    threading.Thread(target=watch_parent, daemon=True).start()
    server.run([listener])
    os._exit(0)  # The parent is waiting, and unloading the server's modules takes a second.


if __name__ == "__main__":
    _serve_until_parent_is_gone(socket.socket(fileno=int(sys.argv[1])))
