"""What a format's reader yields."""

from .pieces import Piece
from .samples import Recordings, Samples

Part = Piece | Samples | Recordings
"""Finished series, rows of a long table that are yet to be ordered, or a recording to cut."""
