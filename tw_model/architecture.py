"""The network's shape, which follows from the shape of the series."""

from dataclasses import dataclass

from .recipe import TUNE


@dataclass(frozen=True)
class Architecture:
    """It is saved with a model, so that later defaults cannot change the model."""

    n_channels: int
    length: int
    free_ends: bool
    cells: int
    width: int
    filters: int
    stride: int
    """Samples between the convolution's outputs."""
    pooling: tuple[int, ...]
    """For each block that reads the convolution, how many of its outputs make one input."""
    halvings: tuple[int, ...]
    """For each later block, which reads the signal itself, how often that is halved first."""

    @classmethod
    def for_series(cls, n_channels: int, length: int, free_ends: bool) -> "Architecture":
        stride = max(1, min(TUNE.stride, length // 12))
        pooling = [max(1, round(length / stride / (16 if length <= 224 else TUNE.positions)))]
        if length > 384:
            pooling.append(2)
            if pooling[0] > 4:
                pooling.insert(1, round((2 * pooling[0]) ** 0.5))
        return cls(
            n_channels,
            length,
            free_ends,
            cells=max(2, min(length // 3, TUNE.cells if length <= 1024 else 2 * TUNE.cells)),
            width=TUNE.width if length * n_channels <= 640 else TUNE.wide,
            filters=TUNE.filters if n_channels == 1 else 2 * TUNE.filters,
            stride=stride,
            pooling=tuple(pooling),
            halvings=(0, 0) if length < 96 else (1, 0) if length <= 224 else (2, 1),
        )
