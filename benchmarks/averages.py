"""Whether an average in its own time has its group's timing."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

import tw_storage as tw

from .stages import aligned_store
from .table import Row

_QRS_REACH = 15
"""Samples to each side of where the beats were cut."""
_SAME_PEAK = 4
"""Hours. Winter days peak in the morning or in the evening, about eleven hours apart."""


def rows(data: Path) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        qtdb = aligned_store(data / "marked/qtdb.npz", Path(scratch, "qtdb"))
        yield from qrs_widths(qtdb)
        yield marked_qrs_widths(qtdb)
        yield from daily_peaks(aligned_store(data / "curves/daily_load.npz", Path(scratch, "load")))


def qrs_widths(ds: xr.Dataset) -> Iterator[Row]:
    """The width at half height of the tallest QRS wave: of the average, less the beats' mean."""
    averages, beats, subject = (
        tw.average(ds, "subject", unaligned=True),
        tw.unaligned(ds).values,
        ds.subject.values,
    )
    samples = np.arange(ds.sizes["time"], dtype=float)
    centre = round(float(np.nanmedian(ds.mark_qrs_onset + ds.mark_qrs_end)) / 2)
    qrs = slice(centre - _QRS_REACH, centre + _QRS_REACH + 1)
    errors: dict[str, list[float]] = {"own time": [], "common time": [], "unaligned": []}
    for name in averages.group.values:
        own = averages.sel(group=name)
        waves = (own.unaligned - own.unaligned.median("time")).values[:, qrs]
        lead, peak = np.unravel_index(abs(waves).argmax(), waves.shape)
        sign, peak = np.sign(waves[lead, peak]), peak + qrs.start
        wanted = np.mean(
            [_width(samples, sign * beat, peak) for beat in beats[subject == int(name), lead]]
        )
        average, own_time = sign * own.average.values[lead], own.own_time.values
        errors["own time"].append(_width(own_time, average, peak) - wanted)
        errors["common time"].append(
            _width(samples, average, np.interp(peak, own_time, samples)) - wanted
        )
        errors["unaligned"].append(
            _width(samples, sign * own.unaligned.values[lead], peak) - wanted
        )
    for name, error in errors.items():
        yield _worst(f"QTDB, R or S width, {name}", error, "subjects", target=name == "own time")


def _width(time: np.ndarray, curve: np.ndarray, near: float) -> float:
    """Of the highest peak near that time, halfway up from the curve's median."""
    peak = np.where(abs(time - near) <= _QRS_REACH, curve, -np.inf).argmax()
    baseline = np.nanmedian(np.interp(np.arange(len(time)), time, curve))
    half = (curve[peak] + baseline) / 2
    ends = []
    for side in slice(peak, None, -1), slice(peak, None):
        falling = np.minimum.accumulate(curve[side])
        stop = np.argmax(falling <= half) + 1
        ends.append(np.interp(-half, -falling[:stop], time[side][:stop]))
    return float(ends[1] - ends[0])


def marked_qrs_widths(ds: xr.Dataset) -> Row:
    """From onset to end, where the experts' marks of each subject fall on its average."""
    averages, errors = tw.average(ds, "subject"), []
    marks = ds[["series_id", "subject", "mark_qrs_onset", "mark_qrs_end"]].to_dataframe().dropna()
    for subject, own in marks.groupby("subject"):
        ends = []
        for name in "mark_qrs_onset", "mark_qrs_end":
            events = own[["series_id", name]].rename(columns={name: "sample"})
            place = tw.to_template_time(ds, events).template_time.mean()
            ends.append(np.interp(place, ds.time, averages.own_time.sel(group=str(subject))))
        errors.append(abs(ends[1] - ends[0] - (own.mark_qrs_end - own.mark_qrs_onset).mean()))
    return _worst("QTDB, marked QRS width, own time", errors, "subjects", target=True)


def daily_peaks(ds: xr.Dataset) -> Iterator[Row]:
    """The hour of each month's highest point, against the hours at which its days have theirs."""
    averages = tw.average(ds, "month", unaligned=True).isel(channel=0)
    hours = tw.unaligned(ds).values[:, 0].argmax(axis=-1)
    days = [hours[ds.month.values == int(name)] for name in averages.group.values]
    own = averages.own_time.isel(time=averages.average.argmax("time")).values
    for name, peaks in {
        "own time": own,
        "unaligned": averages.unaligned.argmax("time").values,
    }.items():
        alike = [each[abs(each - at) <= _SAME_PEAK] for each, at in zip(days, peaks, strict=True)]
        for against, wanted in {
            "all days' median": map(np.median, days),
            "nearby days' mean": map(np.mean, alike),
        }.items():
            errors = abs(peaks - list(wanted))
            yield _worst(
                f"load peak, {name}, {against}", errors, "months", target=name == "own time"
            )


def _worst(name: str, errors: ArrayLike, what: str, *, target: bool) -> Row:
    off = np.abs(errors)
    detail = f"the worst; mean {off.mean():.2f}; {np.sum(off <= 1)} of {len(off)} {what} within one"
    return Row(f"average: {name}", off.max(), detail, ("<=", 1) if target else None)
