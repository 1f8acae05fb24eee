"""Whether an average in its own time has its group's timing."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

import tw_storage as tw

from .stages import aligned_store
from .table import Row

_QRS_REACH = 15
"""Samples to each side of where the beats were cut."""


def rows(data: Path) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        yield from qrs_widths(aligned_store(data / "marked/qtdb.npz", Path(scratch, "qtdb")))
        yield daily_peaks(aligned_store(data / "curves/daily_load.npz", Path(scratch, "load")))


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
        wanted = np.median(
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
        off = np.abs(error)
        detail = (
            f"samples; mean {off.mean():.2f}; {np.sum(off <= 1)} of {len(off)} subjects within one"
        )
        target = ("<=", 1.0) if name == "own time" else None
        yield Row(f"average: QTDB, worst QRS width error, {name}", off.max(), detail, target)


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


def daily_peaks(ds: xr.Dataset) -> Row:
    """Against the median hour at which the month's days peak."""
    averages, month = tw.average(ds, "month"), ds.month.values
    peaks = tw.unaligned(ds).values[:, 0].argmax(axis=-1)
    wanted = [np.median(peaks[month == int(name)]) for name in averages.group.values]
    found = averages.own_time.isel(time=averages.average[:, 0].argmax("time")).values
    detail = "hours; by month " + " ".join(f"{off:+.1f}" for off in found - wanted)
    return Row(
        "average: daily load, worst error of the peak", abs(found - wanted).max(), detail, ("<=", 1)
    )
