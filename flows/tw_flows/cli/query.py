"""`resnet-tw query`: one command per question. Each imports the libraries only when it runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter, validators

import tw_storage
from tw_storage import InputError, ReadOptions, StoreError

from ..config import DaskStageConfig
from .terminal import quiet_engines

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from tw_storage.toolkit.analysis import Result

app = App(name="query", help="Answer questions from an aligned store.")

Several = Parameter(consume_multiple=True, show_default=False)
Columns = Annotated[tuple[str, ...], Several]


@Parameter(name="*", group="Any query")
@dataclass(frozen=True, kw_only=True)
class Query(DaskStageConfig):
    where: str | None = None
    """A filter, such as "label = N, V and start >= 2024-03-01"."""
    id: Columns = ()
    """Only the series with these ids."""
    out: str | None = None
    """Write a .csv, .parquet, .json or .npy file. Default: print a table."""
    overwrite: bool = False
    """Replace the file if it exists."""
    limit: Annotated[int, Parameter(validator=validators.Number(gt=0))] = 40
    """The most rows to print."""
    workers: int | None = None
    """Start a local Dask cluster of this many workers. Default: threads, and no cluster."""
    dask: str | None = None
    """Address of a Dask scheduler."""

    @contextmanager
    def opened(self, store: str) -> Iterator[xr.Dataset]:
        """The whole store, with the cluster running if one was asked for."""
        from tw_storage.toolkit.analysis import writer_for
        from tw_storage.toolkit.base import check_destination, public_location

        if self.out:
            writer_for(self.out)  # A misnamed file is refused before the work.
        ds = tw_storage.open_aligned(store, chunks=None)
        if self.out:
            _refuse_input(self.out, ds.attrs["series_store"])
            check_destination(self.out, self.overwrite)
        with ExitStack() as stack:
            if self.dask or self.workers:
                from ..engines.dask import dask_client

                stack.enter_context(quiet_engines())
                stack.enter_context(
                    dask_client(self.dask, self.workers, locations=[public_location(store)])
                )
            yield ds

    @contextmanager
    def selected(self, store: str) -> Iterator[xr.Dataset]:
        with self.opened(store) as ds:
            yield self.select(ds)

    def select(self, ds: xr.Dataset) -> xr.Dataset:
        return tw_storage.select(ds, self.where, ids=self.id or None)

    def select_events(self, ds: xr.Dataset, events: pd.DataFrame) -> pd.DataFrame:
        """Those of the selected series. An id that the whole store lacks is still refused."""
        if "series_id" not in events or not (self.where or self.id):
            return events
        named = tw_storage.select(ds, self.where, ids=events.series_id.unique().tolist())
        kept = {*named.series_id.values}
        return events[events.series_id.isin(kept & {*self.id} if self.id else kept)]

    def deliver(self, result: Result) -> str:
        from tw_storage.toolkit.analysis import format_table

        if self.out is None:
            return format_table(result, self.limit)
        tw_storage.export(result, self.out, overwrite=self.overwrite)
        return f"Wrote {self.out}"


@app.command(sort_key=0)
def select(
    store: str, /, *, values: Literal["aligned", "warp"] | None = None, query: Query = Query()
) -> str:
    """List series with their columns, or with their values.

    Args:
        store: The aligned store, or the folder of a run.
        values: Give each series' aligned samples or its warp. Default for a .npy file: aligned.
    """
    if values is None and (query.out or "").lower().endswith(".npy"):
        values = "aligned"
    with query.selected(store) as ds:
        return query.deliver(ds[["series_id", values]] if values else _columns(ds))


@app.command(sort_key=1)
def average(
    store: str,
    /,
    *,
    by: Columns = (),
    weights: str | None = None,
    quantiles: Annotated[tuple[float, ...], Several] = (),
    unaligned: bool = False,
    query: Query = Query(),
) -> str:
    """The mean, spread and count of each group, in its own time and in the common one.

    Args:
        store: The aligned store, or the folder of a run.
        by: The columns that make a group, such as subject start.date. Default: the store's groups.
        weights: A column of weights.
        quantiles: Fractions to add bands for, such as 0.1 0.5 0.9.
        unaligned: Add the average without alignment.
    """
    from tw_storage.toolkit.analysis import printable, stored_average
    from tw_storage.toolkit.base import listed

    with query.opened(store) as ds:
        if by or weights or quantiles or unaligned or query.where or query.id:
            chosen = query.select(ds)
            found = tw_storage.average(
                chosen, by or "group", weights=weights, quantiles=quantiles, unaligned=unaligned
            )
        else:
            found = stored_average(ds)
        sizes = [f"{group} ({size:,})" for group, size in found.n_series.to_series().items()]
        unit = f"; own_time is in {found.own_time.units}" if "own_time" in found else ""
        return f"{query.deliver(found)}\nGroups: {printable(listed(sizes))}{unit}"


@app.command(sort_key=2)
def compare(
    store: str,
    /,
    *,
    by: str,
    unit: str | None = None,
    alpha: float = 0.05,
    robust: bool = True,
    permutations: int = 4999,
    curves: bool = False,
    plot: str | None = None,
    query: Query = Query(),
) -> str:
    """Test groups for a difference in amplitude and in timing, and list the stretches that differ.

    Args:
        store: The aligned store, or the folder of a run.
        by: The column whose values are the groups.
        unit: The column of independent units. Default: one such as subject, or else each series.
        alpha: The family-wise error rate of the stretches and bands.
        robust: Allow for unequal variances, and for what alignment leaves of a delay.
        permutations: How many relabellings.
        curves: Give the differences, bands, effects and p-values at every point.
        plot: Also draw them, in a .png, .pdf or .svg file.
    """
    from tw_storage.toolkit.analysis import printable, summarise_comparison
    from tw_storage.toolkit.base import check_destination, replacing

    picture = PurePath(plot or "").suffix.lower()[1:]
    if plot and picture not in ("png", "pdf", "svg"):
        raise InputError(f"{plot}: a plot's name must end in .png, .pdf or .svg")
    if plot:
        check_destination(plot, query.overwrite)
    with query.selected(store) as ds:
        found = tw_storage.compare(
            ds,
            by,
            unit=unit,
            alpha=alpha,
            robust=robust,
            permutations=permutations,
        )
    table = found if curves else tw_storage.stretches(found)
    lines = [str(printable(line)) for line in summarise_comparison(found)]
    lines.append(query.deliver(table) if len(table) or query.out else "No stretch differs.")
    if plot:
        from ..report import plot_comparison

        with replacing(plot) as file:
            plot_comparison(found).savefig(file, format=picture, dpi=150)
        lines.append(f"Wrote {plot}")
    return "\n".join(lines)


@app.command(sort_key=3)
def outliers(
    store: str,
    /,
    *,
    kind: Literal["shape", "timing"] = "shape",
    count: int = 10,
    by: Columns = ("group",),
    one_per: str | None = None,
    query: Query = Query(),
) -> str:
    """The oddest series, by shape or by timing, and where each is odd.

    Args:
        store: The aligned store, or the folder of a run.
        kind: What is odd about them.
        count: How many to list.
        by: The columns that make the groups to judge series within. Default: the store's groups.
        one_per: A column, such as subject. List only the oddest series of each of its values.
    """
    from tw_storage.toolkit.analysis import REASONS

    with query.selected(store) as ds:
        found = tw_storage.outliers(ds, kind, count=count, by=by, one_per=one_per)
        return query.deliver(_columns(found, "score", *REASONS[kind]))


@app.command(sort_key=4)
def neighbours(
    store: str,
    /,
    *,
    of: str | None = None,
    of_file: str | None = None,
    model: str | None = None,
    count: int = 10,
    query: Query = Query(),
) -> str:
    """The series nearest to a stored one or to a new one, once aligned.

    Args:
        store: The aligned store, or the folder of a run.
        of: The id of a stored series.
        of_file: A file that holds one new series, in any layout that `ingest` reads.
        model: The model that aligns the new series, if it has moved since the store was aligned.
        count: How many to list.
    """
    if (of is None) == (of_file is None):
        raise InputError("give either --of with an id, or --of-file with a new series")
    with query.opened(store) as ds:
        target: Any = of
        if of_file is not None:
            from ..stages.new_series import align_new_series

            target = align_new_series(of_file, ds, model)
        found = tw_storage.neighbours(ds, target, count=count, among=query.select(ds))
        return query.deliver(_columns(found, "distance"))


@app.command(sort_key=5)
def events(
    store: str,
    /,
    *points: str,
    table: str | None = None,
    time_format: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = ReadOptions.encoding,
    query: Query = Query(),
) -> str:
    """Find points of the template in each series, or put a table's events on the template.

    Args:
        store: The aligned store, or the folder of a run.
        points: Named times on the template, from 0 to 1, such as q=0.31 t_end=0.84, or the
            names of the model's marks. Default: all its marks.
        table: A CSV, TSV or Parquet table with the columns series_id, and time or sample.
        time_format: How the table spells dates, as for strptime: '%d/%m/%Y %H:%M'.
        decimal: The table's decimal mark.
        encoding: The table's encoding.
    """
    if points and table:
        raise InputError("give either points on the template, such as q=0.31, or --table")
    with query.opened(store) as ds:
        chosen = query.select(ds)
        if table is None:
            return query.deliver(tw_storage.to_series_time(chosen, _named_points(ds, points)))
        options = ReadOptions(time_format=time_format, decimal=decimal, encoding=encoding)
        found = query.select_events(ds, tw_storage.load_events(table, options))
        placed = tw_storage.to_template_time(chosen, found)
        outside = int(placed.template_time.isna().sum())
        note = f"\n{outside:,} of {len(placed):,} events lie outside their series, or in none."
        return query.deliver(placed) + note * bool(outside)


@app.command(sort_key=6)
def modes(
    store: str,
    /,
    *,
    kind: Literal["amplitude", "phase"] = "amplitude",
    count: int = 3,
    shapes: bool = False,
    query: Query = Query(),
) -> str:
    """Each series' scores on the principal components of amplitude or of phase.

    Args:
        store: The aligned store, or the folder of a run.
        kind: Decompose the aligned series or the warps.
        count: How many components.
        shapes: Give the components themselves, and the share of variance that each explains.
    """
    with query.selected(store) as ds:
        found = tw_storage.principal_modes(ds, kind, count=count)
        return query.deliver(found[["mode", "explained", "average"]] if shapes else found)


def _refuse_input(out: str, series: str) -> None:
    """A result must not take the place of the user's raw data."""
    from tw_storage.toolkit.inputs import find_file

    try:
        url = find_file(out).url
        sources = tw_storage.SeriesStore(series).sources
    except InputError, StoreError:
        return
    if any(record.get("location") == url for record in sources.values()):
        raise InputError(f"{out} is one of the inputs of {series}: choose another name")


def _columns(ds: xr.Dataset, *first: str) -> xr.Dataset:
    from tw_storage.toolkit.analysis import column_names

    return ds[list(dict.fromkeys([*first, *column_names(ds)]))]


def _named_points(ds: xr.Dataset, points: tuple[str, ...]) -> dict[str, float]:
    from tw_storage.toolkit.analysis import marked_points

    named = {} if points else marked_points(ds)
    for point in points:
        name, is_timed, time = point.partition("=")
        if not is_timed:
            named |= marked_points(ds, [name])
        with suppress(ValueError):
            named[name] = float(time)
    if len(named) < len(points):
        raise InputError(f"give each point a name of its own, as in q=0.31, not {' '.join(points)}")
    return named
