import os
import signal
import tempfile

import pytest

from tw_flows.cli import main
from tw_flows.engines import telemetry

# Prefect reads its settings on import. The tests must never reach the user's own server or records.
PREFECT_HOME = tempfile.TemporaryDirectory(prefix="prefect-")
for name in [name for name in os.environ if name.startswith(("PREFECT_API_", "PREFECT_PROFILE"))]:
    del os.environ[name]
os.environ["PREFECT_HOME"] = PREFECT_HOME.name
telemetry.opt_out()


@pytest.fixture(scope="session")
def prefect():
    """A client of the one server that all flows in this process report to."""
    from prefect import get_client

    from tw_flows.engines.prefect import prefect_server

    with prefect_server(), get_client(sync_client=True) as client:
        yield client


@pytest.fixture
def cli(capfd):
    """Runs a command in this process, checks its exit status, and returns all that it printed."""

    def run(*arguments, status=0):
        capfd.readouterr()
        found = main([str(argument) for argument in arguments])
        out, err = capfd.readouterr()
        assert found == status, out + err
        return out + err

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)
