"""Match the channels and units of new series to those of the series before them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..errors import InputError, listed
from ..readers import names
from ..readers.raw_series import RawSeries, numbered_channels
from ..units import converted


def fit_channels(piece: RawSeries, channels: Sequence[str]) -> RawSeries:
    channels = tuple(channels)
    unnamed = numbered_channels(len(channels))
    is_only_channel = len(piece.channels) == 1 and channels == numbered_channels(1)
    if piece.channels in (channels, unnamed) or is_only_channel:
        return _named(piece, piece.channels, channels)
    own = [names.match(name, piece.channels) for name in channels]
    extra = {name: piece.signal[:, i] for i, name in enumerate(piece.channels) if name not in own}
    # In a file with one series, a user column such as an age looks like a channel.
    if None in own or not all(_is_constant(values, piece.length) for values in extra.values()):
        raise InputError(
            f"{piece.metadata.where(0)}: has the channels {listed(piece.channels)}, "
            f"but the series before it have {listed(channels)}; "
            "if they are the same, give --rename OLD=NEW"
        )
    columns = {**piece.metadata.columns, **{name: values[:, 0] for name, values in extra.items()}}
    signal = piece.signal[:, [piece.channels.index(name) for name in own]]
    piece = replace(piece, metadata=replace(piece.metadata, columns=columns), signal=signal)
    return _named(piece, own, channels)


def fit_units(piece: RawSeries, units: Mapping[str, str]) -> RawSeries:
    """Convert each channel to its unit in `units`, the first that was stated for it."""
    signal = piece.signal
    for at, name in enumerate(piece.channels):
        own, wanted = piece.units.get(name, ""), units.get(name, "")
        if own and wanted and own != wanted:
            signal = signal.copy() if signal is piece.signal else signal
            signal[:, at] = converted(
                signal[:, at], own, wanted, f"{piece.metadata.file[0]}: {name}"
            )
    return replace(piece, signal=signal, units={**piece.units, **units})


def _named(piece: RawSeries, own: Sequence[str | None], channels: tuple[str, ...]) -> RawSeries:
    pairs = zip(own, channels, strict=True)
    units = {new: piece.units[old] for old, new in pairs if old and old in piece.units}
    return replace(piece, channels=channels, units=units)


def _is_constant(values: np.ndarray, length: np.ndarray) -> bool:
    padding = np.arange(values.shape[1]) >= length[:, None]
    return length.max() > 1 and bool(((values == values[:, :1]) | padding).all())
