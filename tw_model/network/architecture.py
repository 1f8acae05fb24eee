"""The network's shape, which follows from the shape of the series and from how varied they are."""

from dataclasses import dataclass, replace

MAX_MIXES = 4
# In samples.
VERY_SHORT, SHORT = 48, 160


@dataclass(frozen=True)
class Architecture:
    """It is saved with a model, so that later defaults cannot change the model."""

    n_channels: int
    mixes: int
    """What the network reads: the channels, or a few learned combinations where there are many."""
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
    normalised: bool = False
    """Whether each series is scaled by itself, so that its height and baseline cannot matter."""
    dilations: tuple[int, ...] = ()
    """Of the residual convolutions that follow the first."""
    compressed: bool = False
    """Whether the convolution's responses are compressed, so that small waves count."""

    @classmethod
    def for_series(cls, n_channels: int, length: int, free_ends: bool) -> Architecture:
        """The first block sees 16 or 32 points, and each later one at most four times as many."""
        mixes = min(n_channels, MAX_MIXES)
        stride = max(1, min(8, length // 12))
        pooling = [max(1, round(length / stride / (16 if length <= 224 else 32)))]
        if length > 384:
            if pooling[0] > 4:
                pooling.append(round((2 * pooling[0]) ** 0.5))
            pooling.append(2)
        return cls(
            n_channels,
            mixes,
            length,
            free_ends,
            cells=max(2, min(length // 3, 32 if length <= 160 else 48 if length <= 1024 else 64)),
            width=64 if length * n_channels <= 640 else 96,
            filters=8 if n_channels == 1 else 16,
            stride=stride,
            pooling=tuple(pooling),
            halvings=(0, 0) if length < 96 else (1, 0) if length <= 224 else (2, 1),
        )

    def narrowed(self) -> Architecture:
        """For series of one shape. Short ones lose no accuracy to a smaller network."""
        if self.length <= VERY_SHORT:
            stride = max(1, self.length // 8)
            return replace(self, width=32, filters=8, stride=stride, pooling=(1,), halvings=(0,))
        return replace(self, width=48, filters=8) if self.length <= SHORT else self

    def widened(self) -> Architecture:
        """For series of many shapes: a deeper embedding, which every block reads."""
        # Short series get fewer points, blocks and states, to stay well ahead of DTW in speed.
        short = self.length <= SHORT
        stride = max(1, self.length // 21) if short else max(4, round(self.length / 60))
        return replace(
            self,
            width=48 if short else 64,
            filters=16,
            stride=stride,
            pooling=(1, 1) if short else (1, 1, 1),
            # A long series has detail that falls between the embedding's points.
            halvings=self.halvings[-1:] if stride > 8 else (),
            dilations=(1, 2),
            compressed=True,
        )
