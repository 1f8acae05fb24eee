"""The check, before any work starts, that every worker can do it."""

from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version

Probe = Callable[[], str | None]
"""Run on a worker, returns what is wrong with it, if anything."""


class ClusterError(ValueError):
    """A cluster cannot be reached, is too small for the job, or has an unfit worker."""


def check_workers(
    engine: str, run_on_each: Callable[[Probe], Mapping[str, str | None]], locations: Iterable[str]
) -> None:
    """Refuse a cluster with a worker that runs another version or cannot see one of `locations`.

    `run_on_each` calls a function on every worker and returns the results by worker name,
    as Dask's `Client.run` does.
    """
    results = run_on_each(_probe(version("resnet-tw"), list(locations)))
    faults = sorted((worker, fault) for worker, fault in results.items() if fault)
    if faults:
        worker, fault = faults[0]
        raise ClusterError(
            f"{engine} worker {worker} {fault} ({len(faults)} of {len(results)} workers are unfit)"
        )


def _probe(expected: str, locations: list[str]) -> Probe:
    # A closure is pickled by value, so it also runs where this package is missing.
    def probe() -> str | None:
        from importlib.metadata import PackageNotFoundError, version

        try:
            found = version("resnet-tw")
        except PackageNotFoundError:
            return f"does not have resnet-tw: install version {expected} there"
        if found != expected:
            return f"has resnet-tw {found}: install version {expected} there"

        from fsspec import url_to_fs

        for location in locations:
            try:
                fs, path = url_to_fs(location, use_listings_cache=False)
                fs.info(path)
            # Each file system has its own errors. Only the type is passed on, since the text
            # may quote a key or a signed URL.
            except Exception as error:
                return (
                    f"cannot see {location} ({type(error).__name__}): "
                    "use storage that all workers share, and give each its credentials"
                )
        return None

    return probe
