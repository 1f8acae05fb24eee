"""A Dask client on a scheduler by address, or on a cluster of our own that only loopback sees."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from tw_storage.toolkit.base import ordered_results

from .preflight import ClusterError, Probe, check_workers

if TYPE_CHECKING:
    from distributed import Client


WAIT_SECONDS = 30.0
"""How long a scheduler may take to answer, or be without the workers that a job needs."""

logger = logging.getLogger(__name__)


@contextmanager
def dask_client(
    address: str | None,
    workers: int | None,
    *,
    threads: int = 2,
    locations: Iterable[str] = (),
) -> Iterator[Client]:
    """A client on the scheduler at `address`, whose workers must all see `locations`.

    Without an address, on `workers` new processes (default: one per core) with `threads` each.
    The second thread computes while the first waits for storage.
    """
    with _local(workers, threads) if address is None else _remote(address, workers) as client:
        if address is not None:
            check_workers("Dask", partial(_run_on_each, client), locations)
        yield client


@contextmanager
def _local(workers: int | None, threads: int) -> Iterator[Client]:
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, LocalCluster

    workers = workers or CPU_COUNT
    share = max(1, CPU_COUNT // (workers * threads))
    environment = {
        **dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], share),
        # Dask's default returns each freed buffer to the kernel, and pays page faults for the next.
        "MALLOC_TRIM_THRESHOLD_": 2**28,
        "MALLOC_MMAP_THRESHOLD_": 2**25,
    }
    with ExitStack() as stack:
        stack.enter_context(_own_environment())
        stack.enter_context(dask.config.set({"distributed.nanny.pre-spawn-environ": environment}))
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            # Tasks bound their own memory, and a paused worker would stall the job for good.
            memory_limit=0,
        )
        stack.enter_context(cluster)
        logger.info("Started %d Dask workers", workers)
        yield stack.enter_context(Client(cluster))


@contextmanager
def _own_environment() -> Iterator[None]:
    """Dask sets its workers' variables in this process too, where later engines would see them."""
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _remote(address: str, workers: int | None) -> Iterator[Client]:
    """Certificates for a tls:// address come from Dask's own configuration."""
    from distributed import Client

    try:
        client = Client(address, timeout=WAIT_SECONDS)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        # A timeout has no message of its own.
        cause = (str(error.__cause__ or "") or str(error)).partition("\n")[0]
        raise ClusterError(f"cannot reach the Dask scheduler at {address}: {cause}") from error
    with client:
        _wait_for_workers(client, workers or 1)
        yield client


def _run_on_each(client: Client, probe: Probe) -> dict[str, str | None]:
    """A worker that is lost just now is left out, as it would be later in the job."""
    return {
        worker: f"cannot run our code ({found!r})" if isinstance(found, Exception) else found
        for worker, found in client.run(probe, on_error="return").items()
        if not isinstance(found, OSError)
    }


def _wait_for_workers(client: Client, wanted: int) -> None:
    try:
        client.wait_for_workers(wanted, timeout=WAIT_SECONDS)
    except TimeoutError:
        raise ClusterError(
            f"the Dask scheduler at {client.scheduler.address} has {len(client.nthreads())} "
            f"workers, and this job needs {wanted}"
        ) from None


def dask_map[Item](
    client: Client, task: Callable[[Item], Any], items: Iterable[Item]
) -> Generator[Any]:
    """`map` on a cluster. Dask redoes the tasks of a lost worker, so they must be repeatable."""
    from distributed import KilledWorker

    def submit(item: Item) -> Any:
        return client.submit(task, item, key=f"resnet-tw-{uuid4().hex}")

    def result(future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=WAIT_SECONDS)
            except KilledWorker as error:
                raise ClusterError(
                    f"{error.allowed_failures + 1} Dask workers died on one task: "
                    "they may be running out of memory"
                ) from error
            except CancelledError as error:
                raise ConnectionError("the connection to the Dask scheduler was lost") from error
            except TimeoutError:
                if future.status == "error":
                    raise
                _wait_for_workers(client, 1)

    window = 4 * sum(client.nthreads().values())
    yield from ordered_results(submit, items, window, result)
