"""What a format's reader yields."""

from .raw_series import RawSeries
from .samples import Recordings, Samples

Part = RawSeries | Samples | Recordings
"""Finished series, rows of a long table that are yet to be ordered, or a recording to cut."""
