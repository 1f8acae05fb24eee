"""Give new series the channels of those before them, where they plainly are the same."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..readers import names
from ..readers.pieces import Piece, numbered_channels


def fit_channels(piece: Piece, channels: Sequence[str]) -> Piece:
    channels = tuple(channels)
    unnamed = numbered_channels(len(channels))
    is_only_channel = len(piece.channels) == 1 and channels == numbered_channels(1)
    if piece.channels in (channels, unnamed) or is_only_channel:
        return replace(piece, channels=channels)
    own = [names.match(name, piece.channels) for name in channels]
    extra = {name: piece.signal[:, i] for i, name in enumerate(piece.channels) if name not in own}
    # In a file with one series, a user column such as an age looks like a channel.
    if None in own or not all(_is_constant(values, piece.length) for values in extra.values()):
        raise InputError(
            f"{piece.facts.where(0)}: has the channels {names.listed(piece.channels)}, "
            f"but the series before it have {names.listed(channels)}"
        )
    columns = {**piece.facts.columns, **{name: values[:, 0] for name, values in extra.items()}}
    return replace(
        piece,
        facts=replace(piece.facts, columns=columns),
        signal=piece.signal[:, [piece.channels.index(name) for name in own]],
        channels=channels,
    )


def _is_constant(values: np.ndarray, length: np.ndarray) -> bool:
    padding = np.arange(values.shape[1]) >= length[:, None]
    return length.max() > 1 and bool(((values == values[:, :1]) | padding).all())
